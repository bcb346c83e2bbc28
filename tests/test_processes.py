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
