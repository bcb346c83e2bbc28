"""Fits at the default settings, against closed forms and planted structure."""

import itertools
import json
import signal
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats


def fit(famc, model, *options, status=0, out="fit", **data):
    if "\n" in model:
        (famc.folder / "model.fam").write_text(model)
        model = "model.fam"
    bindings = []
    for name, values in data.items():
        table = pd.DataFrame(values)
        table.index = [f"s{i}" for i in range(len(table))]
        table.columns = [f"{name}{j}" for j in range(table.shape[1])]
        table.to_csv(famc.folder / f"{name}.tsv", sep="\t")
        bindings += ["--data", f"{name}={name}.tsv"]
    famc("fit", model, *bindings, "--out", out, "--overwrite", *options, status=status)
    return json.loads((famc.folder / out / "summary.json").read_text())


def scalar(famc, name, stat="mean"):
    return float(famc("export", "fit", name, "--stat", stat).stdout)


def vector(famc, name, stat="mean"):
    return famc.table("export", "fit", name, "--stat", stat).to_numpy().squeeze()


def planted(rng, samples, features, factors=3, noise=0.3):
    z = rng.normal(size=(samples, factors))
    w = rng.normal(size=(features, factors)) * (rng.random((features, factors)) < 0.3)
    return z, z @ w.T + noise * rng.normal(size=(samples, features))


def matched(truth, found):
    k = truth.shape[1]
    correlation = abs(np.corrcoef(truth.T, found[:, :k].T)[:k, k:])
    return correlation[optimize.linear_sum_assignment(-correlation)].min()


def regression_data(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.normal(50_000, 10_000, 300), rng.normal(2, 0.5, 300)]
    return x, 8000 + x @ [0.05, 9000] + rng.normal(0, 50, 300)


REGRESSION = "axis s, p\ndata y[s]\ndata x[s, p]\n{}\nobserve y ~ {}\n"
VAGUE = "latent a ~ Normal(0, 1e5)\nlatent b[p] ~ Normal(0, 1e5)\n"


def test_a_regression_in_awkward_units_has_its_closed_form(famc):
    x, y = regression_data(1)
    summary = fit(famc, REGRESSION.format(VAGUE, "Normal(a + sum(p, x * b), 50)"), y=y, x=x)
    design = np.c_[np.ones(len(y)), x]
    precision = design.T @ design / 50**2 + np.eye(3) / 1e10
    mean = np.linalg.solve(precision, design.T @ y / 50**2)
    # The best independent guide has the exact means, and the variances given all other coefficients.
    sd = np.diag(precision) ** -0.5
    assert summary["status"] == "converged"
    assert abs((np.r_[scalar(famc, "a"), vector(famc, "b")] - mean) / sd).max() < 0.05
    assert np.r_[scalar(famc, "a", "sd"), vector(famc, "b", "sd")] == pytest.approx(
        np.diag(np.linalg.inv(precision)) ** 0.5, rel=1e-3
    )
    at_mean = stats.norm.logpdf(y, design @ mean, 50).sum() + stats.norm.logpdf(mean, 0, 1e5).sum()
    assert summary["elbo"] == pytest.approx(at_mean + np.log(np.sqrt(2 * np.pi) * sd).sum(), abs=0.02)
    assert summary["elbo_se"] == 0


@pytest.mark.parametrize(
    ("unknowns", "likelihood"),
    [
        (VAGUE + "latent noise ~ LogNormal(0, 10)", "Normal(a + sum(p, x * b), noise)"),
        (VAGUE + "latent noise ~ LogNormal(0, 10)", "StudentT(100, a + sum(p, x * b), noise)"),
        ("param a\nparam b[p]\nparam noise : positive", "Normal(a + sum(p, x * b), noise)"),
    ],
    ids=["exact", "drawn", "point"],
)
@pytest.mark.parametrize("seed", [2, 3])
def test_a_regression_with_unknown_noise_matches_least_squares(famc, unknowns, likelihood, seed):
    x, y = regression_data(seed)
    assert fit(famc, REGRESSION.format(unknowns, likelihood), y=y, x=x)["status"] == "converged"
    design = np.c_[np.ones(len(y)), x]
    best = np.linalg.lstsq(design, y)[0]
    error = 50 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert abs((np.r_[scalar(famc, "a"), vector(famc, "b")] - best) / error).max() < 0.4
    assert scalar(famc, "noise") == pytest.approx(np.std(y - design @ best), rel=0.03)


@pytest.mark.parametrize("level", [0.0, 3.0, 4e6])
def test_gamma_poisson_has_its_posteriors_mean_and_sd(famc, level):
    y = np.random.default_rng(4).poisson(level, 20)
    fit(famc, "axis s\ndata y[s]\nlatent rate ~ Gamma(2, 0.5)\nobserve y ~ Poisson(rate)\n", y=y)
    shape, rate = 2 + y.sum(), 0.5 + len(y)
    sd = np.sqrt(shape) / rate
    assert scalar(famc, "rate") == pytest.approx(shape / rate, abs=0.02 * sd)
    assert scalar(famc, "rate", "sd") == pytest.approx(sd, rel=0.01 + 0.04 / shape)


def test_a_spike_and_slab_has_its_exact_posterior(famc):
    y = np.linspace(-5, 5, 21)
    summary = fit(famc, "axis s\ndata y[s]\nlatent w[s] ~ SpikeSlab(0.2, 2)\nobserve y ~ Normal(w, 1)\n", y=y)
    slab, spike = 0.2 * stats.norm.pdf(y, 0, np.sqrt(5)), 0.8 * stats.norm.pdf(y)
    share = slab / (slab + spike)
    assert vector(famc, "w") == pytest.approx(share * 0.8 * y, abs=1e-3)
    assert vector(famc, "w", "sd") ** 2 == pytest.approx(
        share * 0.8 + share * (1 - share) * (0.8 * y) ** 2, abs=1e-3
    )
    assert summary["elbo"] == pytest.approx(np.log(slab + spike).sum(), abs=1e-3)


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_posterior_without_a_closed_form_and_its_elbo_match_quadrature(famc, is_drawn):
    y = np.r_[np.ones(3), np.zeros(27)]
    model = "axis s\ndata y[s]\nlatent x ~ Normal(0, 3)\nlet p = sigmoid(x)\nobserve y ~ Bernoulli(p)\n"
    # Quadrature takes no function with a corner, even one as far out as this.
    summary = fit(famc, model.replace("sigmoid(x)", "sigmoid(min(x, 50))") if is_drawn else model, y=y)
    points, weights = special.roots_hermitenorm(60)
    weights /= weights.sum()

    def loss(guide):
        x = guide[0] + np.exp(guide[1]) * points
        joint = 3 * x - 30 * np.logaddexp(0, x) + stats.norm.logpdf(x, 0, 3)
        return -(weights @ joint + stats.norm.entropy(0, np.exp(guide[1])))

    best = optimize.minimize(loss, [0, 0])
    with h5py.File(famc.folder / "fit/fit.h5") as file:
        mean, sd = scalar(famc, "x"), float(np.exp(file["posterior/x/log_scale"][()]))
    assert mean == pytest.approx(best.x[0], abs=0.1 * sd)
    assert sd == pytest.approx(np.exp(best.x[1]), rel=0.05)
    assert (summary["elbo_se"] > 0) == is_drawn
    assert summary["elbo_se"] < 0.05
    assert summary["elbo"] == pytest.approx(-loss([mean, np.log(sd)]), abs=4 * summary["elbo_se"] + 1e-4)
    assert scalar(famc, "p") == pytest.approx(weights @ special.expit(mean + sd * points), rel=1e-4)


MEAN = "axis s\ndata y[s]\nlatent m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1){}\n"


@pytest.mark.parametrize(
    ("suffix", "options", "evidence"),
    [("", ["--kl-weight", 4], 0.25), (" weight 3", [], 3), ("", ["--rate", 0.05, "--clip", 100], 1)],
)
def test_weights_move_the_fit_but_the_elbo_stays_the_plain_bound(famc, suffix, options, evidence):
    y = np.array([1.0, 2, 3, 4])
    summary = fit(famc, MEAN.format(suffix), *options, y=y)
    variance = 1 / (1 + 4 * evidence)
    mean = variance * evidence * y.sum()
    assert scalar(famc, "m") == pytest.approx(mean, abs=2e-3)
    divergence = 0.5 * (mean**2 + variance - 1 - np.log(variance))
    assert summary["elbo"] == pytest.approx(
        stats.norm.logpdf(y, mean).sum() - 2 * variance - divergence, abs=0.01
    )


def test_a_constant_in_the_objective_changes_no_step(famc):
    y = np.array([1.0, 2, 3, 4])
    plain, shifted = (fit(famc, MEAN.format(f"\ntarget += {constant}"), y=y) for constant in (0, -1e9))
    assert shifted["steps"] == plain["steps"]
    assert shifted["elbo"] == pytest.approx(plain["elbo"] - 1e9, abs=1e-3)


def test_a_step_out_of_bounds_is_undone(famc):
    model = "axis s\ndata y[s]\nparam x = 0.5\nobserve y ~ Normal(0, 1)\ntarget += log(x) - 1000 * x\n"
    assert fit(famc, model, "--rate", 0.3, y=np.zeros(3))["status"] == "converged"
    assert scalar(famc, "x") == pytest.approx(0.001, rel=0.02)


def test_a_hopeless_term_is_named_and_the_last_finite_state_kept(famc):
    summary = fit(famc, MEAN.format("\ntarget += log(m - 100)"), status=1, y=np.zeros(3))
    assert summary["status"] == "diverged"
    assert "model.fam:5" in json.dumps(summary)
    assert np.isfinite(scalar(famc, "m"))


def test_nearly_noiseless_data_are_not_lost_to_cancellation(famc):
    _, y = planted(np.random.default_rng(5), 300, 400, noise=1e-3)
    model = """axis s, f
axis k = 3
data y[s, f]
latent z[s, k] ~ Normal(0, 1)
latent w[f, k] ~ Normal(0, 1)
latent noise ~ LogNormal(0, 10)
observe y ~ Normal(sum(k, z * w), noise)
"""
    fit(famc, model, y=y)
    assert "multiplied out" in famc("explain", "model.fam", "--data", "y=y.tsv").stdout
    assert scalar(famc, "noise") == pytest.approx(1e-3, rel=0.02)


@pytest.mark.parametrize("model", ["cellij", "mofa"])
def test_factors_do_not_depend_on_the_units(famc, model):
    z, y = planted(np.random.default_rng(6), 120, 200)
    a, b = y[:, :120], y[:, 120:]
    assert fit(famc, model, "--set", "factor=6", a=a, b=b)["status"] == "converged"
    found = vector(famc, "z")
    assert matched(z, found) > 0.99
    fit(famc, model, "--set", "factor=6", a=a + 5000, b=b * 1e-4)
    assert matched(found[:, :3], vector(famc, "z")) > 0.9995


@pytest.mark.parametrize("model", ["cellij", "mofa"])
@pytest.mark.parametrize("likelihood", ["Binary", "Counts", "PoissonCounts"])
def test_factors_are_found_under_other_likelihoods(famc, model, likelihood):
    rng = np.random.default_rng(7)
    z, eta = planted(rng, 200, 300, noise=0)
    y = (
        rng.random(eta.shape) < special.expit(2 * eta)
        if likelihood == "Binary"
        else rng.poisson(np.exp(eta / 2))
    )
    summary = fit(famc, model, "--set", "factor=5", "--set", f"likelihood={likelihood}", y=y * 1)
    assert summary["status"] == "converged"
    assert matched(z, vector(famc, "z")) > 0.9


def test_the_bits_do_not_depend_on_the_number_of_threads(famc):
    _, y = planted(np.random.default_rng(8), 150, 700)
    exports = set()
    for threads in (1, 2, 3):
        fit(famc, "cellij", "--steps", 30, "--threads", threads, y=y)
        exports.add(famc("export", "fit", "y.w").stdout)
    assert len(exports) == 1


def test_explain_says_what_is_drawn_and_why(famc):
    fit(famc, "cellij", "--steps", 1, y=planted(np.random.default_rng(9), 20, 300)[1])
    lines = famc("explain", "cellij", "--data", "y=y.tsv").stdout.splitlines()
    verdicts = {head.split(" (")[0]: verdict.strip() for head, verdict in itertools.pairwise(lines)}
    assert verdicts["the likelihood of y.y"] == "exact"
    assert verdicts["the prior of y.w.local"].startswith("draws y.w.local, because softplus")


@pytest.mark.parametrize(("centre", "spread"), [(7.4, 0.1), (2010, 6)])
@pytest.mark.parametrize("family", ["BernoulliLogit(eta)", "Poisson(exp(eta))"])
def test_an_uncentred_covariate_gets_its_maximum_likelihood_slope(famc, family, centre, spread):
    rng = np.random.default_rng(10)
    standard = rng.normal(size=300)
    mean = special.expit if family.startswith("B") else np.exp
    y = rng.binomial(1, mean(standard)) if family.startswith("B") else rng.poisson(mean(standard))
    design = np.c_[np.ones(300), standard]
    best = optimize.root(lambda c: design.T @ (y - mean(design @ c)), [0, 0]).x
    unknowns = VAGUE + "let eta = a + sum(p, x * b)"
    summary = fit(famc, REGRESSION.format(unknowns, family), y=y, x=centre + spread * standard)
    assert summary["status"] == "converged"
    assert vector(famc, "b") * spread == pytest.approx(best[1], abs=0.06)


FACTORS = """axis s, f
axis k = 5
data y[s, f]
latent z[s, k] ~ Normal(0, 1)
latent w[f, k] ~ ARD(k)
latent level[f] ~ Normal(0, 1e4)
latent noise ~ HalfCauchy(1)
observe y ~ Normal(level + sum(k, z * w), noise)
"""


def test_a_factor_does_not_take_over_an_intercept(famc):
    _, y = planted(np.random.default_rng(11), 400, 60)
    fit(famc, FACTORS, y=y + 1000)
    assert vector(famc, "level") == pytest.approx(y.mean(0) + 1000, abs=0.1)


def test_a_product_of_three_latents_does_not_collapse(famc):
    rng = np.random.default_rng(12)
    y = np.einsum("ak,bk,ck->abc", *(rng.normal(size=(n, 3)) for n in (20, 15, 10)))
    index = pd.MultiIndex.from_product([[f"l{i}" for i in range(n)] for n in y.shape], names=list("abc"))
    pd.DataFrame({"y": y.ravel() + rng.normal(0, 0.3, y.size)}, index).to_csv(famc.folder / "y.csv")
    sides = "".join(f"latent {name}[{axis}, k] ~ Normal(0, 1)\n" for name, axis in ("ua", "vb", "wc"))
    model = f"axis a, b, c\naxis k = 3\ndata y[a, b, c]\n{sides}latent noise ~ HalfCauchy(1)\n"
    fit(famc, model + "observe y ~ Normal(sum(k, u * v * w), noise)\n", "--data", "y=y.csv:a=a,b=b,c=c,y")
    assert scalar(famc, "noise") == pytest.approx(0.3, rel=0.05)


def test_a_mixture_finds_both_components(famc):
    rng = np.random.default_rng(13)
    low, high = rng.normal(18, 1, 100), rng.normal(25, 1, 200)
    model = """axis s
data y[s]
param a
param b
distribution Pair(a, b) on real {
  log_density(x) = logaddexp(log_density(Normal(a, 1), x), log_density(Normal(b, 1), x)) - log(2)
}
observe y ~ Pair(a, b)
"""
    fit(famc, model, y=np.r_[low, high])
    assert sorted([scalar(famc, "a"), scalar(famc, "b")]) == pytest.approx(
        [low.mean(), high.mean()], abs=0.05
    )


def test_summaries_of_steps_waves_and_narrow_powers(famc):
    lets = "let above = a > 2\nlet wave = sin(14 * a)\nlet square = v^2\nlet cube = v^3\n"
    fit(famc, "latent a ~ Normal(1, 2)\nlatent v ~ Normal(100, 0.01)\n" + lets)
    assert scalar(famc, "above") == pytest.approx(stats.norm.sf(0.5), abs=1e-4)
    assert scalar(famc, "wave", "sd") == pytest.approx(np.sqrt(0.5), abs=0.02)
    assert [scalar(famc, name, "sd") for name in ("square", "cube")] == pytest.approx([2, 300], rel=1e-3)


def test_the_elbo_of_counts_in_the_millions_agrees_with_float64(famc):
    y = np.random.default_rng(14).negative_binomial(10, 10 / 3e6, 200)
    model = "axis s\ndata y[s]\nparam a\nparam r : positive\nobserve y ~ NegativeBinomial(exp(a), r)\n"
    summary = fit(famc, model, y=y)
    mean, r = np.exp(scalar(famc, "a")), scalar(famc, "r")
    assert mean == pytest.approx(y.mean(), rel=1e-3)
    assert summary["elbo"] == pytest.approx(stats.nbinom.logpmf(y, r, r / (r + mean)).sum(), abs=0.01)


def test_a_missing_entry_under_a_log_is_left_out(famc):
    x, y = np.array([1, 2, np.nan, 4, 5]), np.array([0.1, 1.5, 99, 2.7, 3.3])
    model = (
        "axis s\ndata x[s]\ndata y[s]\nparam b\nobserve x ~ Normal(3, 1)\nobserve y ~ Normal(b * log(x), 1)\n"
    )
    fit(famc, model, x=x, y=y)
    assert scalar(famc, "b") == pytest.approx(np.nansum(y * np.log(x)) / np.nansum(np.log(x) ** 2), abs=1e-3)


@pytest.mark.parametrize(
    ("value", "distribution", "wanted"),
    [
        ("log(y)", "Normal(m, 1)", "a finite number"),
        ("y + 1", "BernoulliLogit(m)", "0 or 1"),
        ("y / 2", "Poisson(exp(m))", "a count"),
    ],
)
def test_an_observed_let_outside_its_support_is_refused(famc, value, distribution, wanted):
    (famc.folder / "m.fam").write_text(
        f"axis s\ndata y[s]\nparam m\nlet v = {value}\nobserve v ~ {distribution}\n"
    )
    (famc.folder / "y.csv").write_text("s,y\na,0\nb,1\n")
    done = famc("fit", "m.fam", "--data", "y=y.csv", "--out", "fit", status=2)
    assert f"must be {wanted}, but 1 of them is not" in done.stderr


def test_an_unbounded_objective_is_not_called_converged(famc):
    assert "grows without bound" in fit(famc, "param m\ntarget += m\n", status=1)["failure"]


@pytest.mark.parametrize("likelihood", ["Gaussian", "Counts"])
def test_degenerate_rows_columns_and_views_fit(famc, likelihood):
    y = np.random.default_rng(15).poisson(3, (12, 30)).astype(float)
    y[:, 0], y[:, 1], y[3], y[:, 2] = 4, 0, 0, np.nan
    summary = fit(famc, "cellij", "--set", f"likelihood={likelihood}", y=y, single=y[:, 5])
    assert summary["status"] == "converged"
    assert any("fewer samples" in notice.lower() for notice in summary["notices"])
    predicted = famc.table("predict", "fit", "y")
    assert predicted.pop("y2").isna().all()
    for table in (famc.table("export", "fit", "z"), predicted):
        assert np.isfinite(table).all(axis=None)


def test_pure_noise_is_a_saved_result_with_no_active_factor(famc):
    summary = fit(famc, "mofa", y=np.random.default_rng(16).normal(size=(100, 200)))
    assert summary["status"] == "converged"
    assert not any(summary["factors"][0]["active"])


def test_sparse_and_dense_storage_give_the_same_fit(famc):
    rng = np.random.default_rng(17)
    y = planted(rng, 150, 200)[1] * (rng.random((150, 200)) < 0.1)
    # The shift, which the model's centring takes away, makes the matrix dense.
    elbos = [
        fit(
            famc, "cellij", "--set", "weights=Normal(0, 1)", "--set", "factor=3", "--steps", 300, y=y + shift
        )["elbo"]
        for shift in (0, 1)
    ]
    assert elbos[0] == pytest.approx(elbos[1], abs=0.5)


def test_the_posterior_is_saved_before_any_summary_can_fail(famc):
    z, y = planted(np.random.default_rng(18), 60, 80)
    pd.DataFrame(y).add_prefix("f").add_prefix("s", axis=0).to_csv(famc.folder / "y.csv")
    process = famc.start("fit", "mofa", "--data", "y=y.csv", "--out", "fit", stderr=subprocess.PIPE)
    # The first line comes after the folder was checked. The pause lets the obstacle in before the fit ends.
    process.stderr.readline()
    process.send_signal(signal.SIGSTOP)
    (famc.folder / "fit/variance_explained.tsv/in_the_way").mkdir(parents=True)
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert process.returncode == 1
    assert pd.DataFrame(vector(famc, "z")).corrwith(pd.Series(z[:, 0])).abs().max() > 0.95
