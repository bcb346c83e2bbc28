"""Gaussian processes against the exact posterior, worked out in float64."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

NOISE = 0.3
OWN = "def Rational(a, b, coordinate: axis, scale) = 1 / (1 + squared_distance(a, b, coordinate) / scale^2)\n"


def rbf(a, b, length=1.5):
    return np.exp(-0.5 * cdist(a, b) ** 2 / length**2)


def matern(a, b, order, length=2):
    r = np.sqrt(order) * cdist(a, b) / length
    return {1: 1, 3: 1 + r, 5: 1 + r + r**2 / 3}[order] * np.exp(-r)


def periodic(a, b):
    return np.exp(-2 * np.sin(np.pi * cdist(a, b) / 4) ** 2)


KERNELS = {
    "RBF(1.5)": rbf,
    "Matern12(2) + 0.5 * Matern32(2)": lambda a, b: matern(a, b, 1) + 0.5 * matern(a, b, 3),
    "Periodic(4) * Matern52(2) + 0.1 * Linear(5)": lambda a, b: (
        periodic(a, b) * matern(a, b, 5) + 0.1 * (a - 5) @ (b - 5).T
    ),
    "Rational(scale = 2)": lambda a, b: 1 / (1 + cdist(a, b) ** 2 / 4),
}


def write(famc, name, x, **more):
    table = pd.DataFrame(x, columns=list("tu")[: x.shape[1]]).assign(**more)
    table.rename(index=lambda i: f"s{i}").rename_axis("sample").to_csv(famc.folder / name)


def fit(famc, prior, x, y, preamble="", **labels):
    axes = "sample" if x.shape[1] == 1 else "sample, coordinate"
    (famc.folder / "gp.fam").write_text(
        f"{OWN}axis {axes}\ndata x[{axes}]\ndata y[sample]\n{preamble}\n"
        f"latent f[sample] ~ {prior}\nobserve y ~ Normal(f, {NOISE})\n"
    )
    write(famc, "data.csv", x, y=y, **labels)
    columns = {"x": ",".join("tu"[: x.shape[1]]), "y": "y"} | {name: name for name in labels}
    bindings = [word for name, column in columns.items() for word in ("--data", f"{name}=data.csv:{column}")]
    famc("fit", "gp.fam", *bindings, "--out", "fit")
    summary = json.loads((famc.folder / "fit/summary.json").read_text())
    assert summary["status"] == "converged"
    return summary["elbo"]


def observations(covariance, rng):
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance + NOISE**2 * np.eye(len(covariance)))


def exact_mean(covariance, y, across=None):
    weights = np.linalg.solve(covariance + NOISE**2 * np.eye(len(y)), y)
    return (covariance if across is None else across) @ weights


def evidence(covariance, y):
    return multivariate_normal(cov=covariance + NOISE**2 * np.eye(len(y))).logpdf(y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_repeated_time_points_give_the_exact_mean(famc, kernel):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.repeat(np.arange(10.0), rng.integers(1, 8, 10)))[:, None]
    covariance = KERNELS[kernel](x, x)
    y = observations(covariance, rng)
    elbo = fit(famc, f"GP(sample, x, {kernel})", x, y)
    assert famc.table("export", "fit", "f").f.to_numpy() == pytest.approx(exact_mean(covariance, y), abs=0.03)
    assert elbo < evidence(covariance, y)


def test_two_coordinates_far_from_the_origin_give_the_exact_mean(famc):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 5, (150, 2)) + 3000
    y = observations(rbf(x, x), rng)
    fit(famc, "GP(sample, x, RBF(1.5), inducing = 49)", x, y)
    assert famc.table("export", "fit", "f").f.to_numpy() == pytest.approx(exact_mean(rbf(x, x), y), abs=0.05)


def test_separate_groups_of_unequal_size_give_the_exact_mean(famc):
    rng = np.random.default_rng(2)
    x, member = rng.uniform(0, 10, (90, 1)), rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    covariance = rbf(x, x) * (member[:, None] == member)
    y = observations(covariance, rng)
    preamble = "axis group\ndata member[sample] : group"
    fit(famc, "GP(sample, x, RBF(1.5), groups = Separate(group, member))", x, y, preamble, member=member)
    assert famc.table("export", "fit", "f").f.to_numpy() == pytest.approx(exact_mean(covariance, y), abs=0.05)


def test_the_learned_length_is_near_the_most_likely_one(famc):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 20, (200, 1))
    y = observations(rbf(x, x), rng)
    fit(famc, "GP(sample, x, RBF(length))", x, y, "param length : positive = 3")
    best = minimize_scalar(lambda length: -evidence(rbf(x, x, length), y), bounds=(0.3, 5)).x
    assert float(famc("export", "fit", "length").stdout) == pytest.approx(best, rel=0.25)


def test_a_process_is_interpolated_at_new_times(famc):
    rng = np.random.default_rng(4)
    x, new = rng.uniform(0, 10, (80, 1)), np.array([[0.5], [3.3], [7.1], [9.2], [50]])
    y = observations(rbf(x, x), rng)
    fit(famc, "GP(sample, x, RBF(1.5))", x, y)
    write(famc, "new.csv", new)
    mean, sd = (
        famc.table("predict", "fit", "f", "--data", "x=new.csv:t", "--stat", stat).f
        for stat in ("mean", "sd")
    )
    assert mean.to_numpy() == pytest.approx(exact_mean(rbf(x, x), y, rbf(new, x)), abs=0.03)
    assert sd.iloc[-1] == pytest.approx(1, abs=0.02)
    assert (sd.iloc[:-1] < NOISE).all()


def test_the_order_of_the_samples_changes_nothing(famc):
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 5, (60, 2))
    y = observations(rbf(x, x), rng)
    fit(famc, "GP(sample, x, Matern32(1.5), inducing = 8)", x, y)
    pd.read_csv(famc.folder / "data.csv")[::-1].to_csv(famc.folder / "back.csv", index=False)
    famc("fit", "gp.fam", "--data", "x=back.csv:t,u", "--data", "y=back.csv:y", "--out", "back")
    first, second = (famc.table("export", out, "f").f.sort_index().to_numpy() for out in ("fit", "back"))
    assert first == pytest.approx(second, abs=0.01)


def test_the_inverse_cholesky_factor_and_its_gradient_match_float64(famc):
    """The fit's optimum is where the compiled gradient vanishes."""
    (famc.folder / "m.fam").write_text(
        "axis i\naxis j = i\ndata x[i]\ndata y[i]\nparam length : positive = 1\n"
        "let k = exp(-abs(x - x[i = j]) / length)\n"
        "let m[i, j] = inverse_cholesky(i, j, k)\n"
        "target += -0.5 * sum(j, m * y[i = j])^2 + log(m[j = i])\n"
    )
    rng = np.random.default_rng(6)
    x = np.arange(37.0)[:, None]
    y = rng.multivariate_normal(np.zeros(37), matern(x, x, 1, 5))
    write(famc, "data.csv", x, y=y)
    famc("fit", "m.fam", "--data", "x=data.csv:t", "--data", "y=data.csv:y", "--out", "fit")
    length = float(famc("export", "fit", "length").stdout)
    best = minimize_scalar(
        lambda at: -multivariate_normal(cov=matern(x, x, 1, at)).logpdf(y), bounds=(0.5, 50)
    )
    assert length == pytest.approx(best.x, rel=0.01)
    expected = np.linalg.inv(np.linalg.cholesky(matern(x, x, 1, length)))
    assert famc.table("export", "fit", "m").to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("latent f[i] ~ GP(i, 3, RBF(1))", "along 'i' and at most one other axis"),
        ("latent f[i] ~ GP(i, x, RBF(-1))", "must be positive"),
        ("latent f[i] ~ GP(i, x, RBF(1), inducing = 0)", "a whole number from 1"),
        ("latent f ~ GP(i, x, RBF(1))", "cannot be left out"),
        ("latent f[i] ~ GP(i, x, RBF(1) + Normal(0, 1))", "this is a distribution"),
        ("latent f[i] ~ RBF(1) + RBF(2)", "this is a function"),
        ("let m = inverse_cholesky(i, i, x)", "a copy"),
    ],
)
def test_a_wrong_process_is_refused_at_its_line(famc, line, message):
    (famc.folder / "m.fam").write_text(f"axis i\ndata x[i]\n{line}\n")
    error = famc("check", "m.fam", status=2).stderr
    assert "m.fam:3:" in error
    assert message in error
