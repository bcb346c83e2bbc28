"""A fit that says it has converged is at the answer, with the true number of factors."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from test_inference import fit, planted, scalar, vector

REGRESSIONS = """axis sample, gene, covariate
data y[sample, gene]
data x[sample, covariate]
{}
let predictor = level + sum(covariate, x * slope)
observe y ~ {}
"""
LATENTS = "latent level[gene] ~ Normal(0, 1e6)\nlatent slope[gene, covariate] ~ Normal(0, 1e6)"
POINTS = "param level[gene]\nparam slope[gene, covariate]"
FAMILIES = {
    "normal": ("Normal(predictor, 1)", lambda eta: (eta, np.ones_like(eta))),
    "poisson": ("Poisson(exp(predictor))", lambda eta: (np.exp(eta), np.exp(eta))),
    "logistic": (
        "Bernoulli(sigmoid(predictor))",
        lambda eta: (special.expit(eta), special.expit(eta) * special.expit(-eta)),
    ),
}


def newton(design, y, moments, has_guides):
    """The optimum in float64 for each column of y, with or without guides, and its standard errors."""
    basis, triangle = np.linalg.qr(design)
    coefficients = np.zeros((y.shape[1], design.shape[1]))
    spread = 0
    for _ in range(20):
        # Two points of quadrature are ample for guides this narrow.
        predictor = basis @ coefficients.T
        mean, variance = np.add(moments(predictor + spread), moments(predictor - spread)) / 2
        spread = has_guides * np.sqrt(design**2 @ (1 / (design.T**2 @ variance)))
        covariance = np.linalg.inv(np.einsum("si,sg,sj->gij", basis, variance, basis))
        coefficients += np.einsum("gij,sj,sg->gi", covariance, basis, y - mean)
    back = np.linalg.inv(triangle)
    return coefficients @ back.T, np.sqrt(np.einsum("ai,gij,aj->ga", back, covariance, back))


@pytest.mark.parametrize("genes", [3, 700])
@pytest.mark.parametrize("seed", range(6))
def test_regressions_in_random_units_agree_with_newton_in_float64(famc, seed, genes):
    rng = np.random.default_rng([seed, genes])
    family = list(FAMILIES)[seed % 3]
    likelihood, moments = FAMILIES[family]
    shared = rng.uniform(0, 0.9)
    standard = np.sqrt(shared) * rng.normal(size=(600, 1)) + np.sqrt(1 - shared) * rng.normal(size=(600, 3))
    offsets = rng.choice([-1, 1], 3) * 10 ** rng.uniform(-1, 2.5, 3)
    x = ((standard + offsets) * 10 ** rng.uniform(-3, 3, 3)).astype("float32").astype(float)
    mean, _ = moments(rng.normal(0.5, 0.3, genes) + standard @ rng.normal(0, 0.2, (3, genes)))
    draw = {"normal": rng.normal, "poisson": rng.poisson, "logistic": lambda p: rng.binomial(1, p)}
    y = draw[family](mean)
    summary = fit(famc, REGRESSIONS.format(LATENTS if seed < 3 else POINTS, likelihood), y=y, x=x)
    wanted, errors = newton(np.c_[np.ones(len(x)), x], y, moments, seed < 3)
    assert summary["status"] == "converged"
    assert summary["remaining_gain"] < 0.005 * wanted.size
    assert abs((np.c_[vector(famc, "level"), vector(famc, "slope")] - wanted) / errors).max() < 0.1


def test_a_global_slope_does_not_hide_among_many_local_effects(famc):
    rng = np.random.default_rng(1)
    year = rng.integers(2005, 2021, 30_000).astype(float)
    y = 0.2 * (year - 2012) + rng.normal(size=len(year)) + rng.normal(size=len(year))
    model = """axis s
data y[s]
data year[s]
latent level ~ Normal(0, 1e4)
latent slope ~ Normal(0, 10)
latent own[s] ~ Normal(0, 1)
observe y ~ Normal(level + slope * year + own, 1)
"""
    assert fit(famc, model, y=y, year=year)["status"] == "converged"
    error = np.sqrt(2 / len(year)) / year.std()
    assert scalar(famc, "slope") == pytest.approx(np.polyfit(year, y, 1)[0], abs=0.1 * error)


def test_a_fit_that_is_cut_short_names_the_variable_and_what_is_left(famc):
    rng = np.random.default_rng(2)
    x = rng.integers(2005, 2021, (200, 1)).astype(float)
    y = 0.3 * (x - 2012) + rng.normal(size=(200, 2))
    model = REGRESSIONS.format(LATENTS, "Normal(predictor, 1)")
    best = fit(famc, model, y=y, x=x)["elbo"]
    short = fit(famc, model, "--max-steps", 20, y=y, x=x)
    assert short["status"] == "max_steps"
    assert short["unsettled"] in ("level", "slope")
    assert short["remaining_gain"] == pytest.approx(best - short["elbo"], rel=0.1)


@pytest.mark.parametrize(
    "statements",
    [
        "param up\ntarget += exp(up)",
        "param up\ntarget += up",
        "param up : positive\ntarget += log(up)",
        "param up : positive\nlet zero = 0 * y\nobserve zero ~ Normal(0, up)",
    ],
)
def test_an_objective_with_no_maximum_has_diverged(famc, statements):
    model = f"axis s\ndata y[s]\nlatent m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)\n{statements}\n"
    assert fit(famc, model, status=1, y=np.arange(9.0))["status"] == "diverged"


def test_a_cap_holds_a_guide_that_would_be_wider(famc):
    model = (
        "axis s\ndata y[s]\nlatent m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)\nlatent free ~ Normal(3, 5)\n"
    )
    # The best Normal of sd 2 loses this much against the prior.
    lost = np.log(5 / 2) + (2**2 / 5**2 - 1) / 2
    capped = fit(famc, model + "guide free = Normal(2)\n", y=np.arange(9.0))
    assert capped["status"] == "converged"
    assert fit(famc, model, y=np.arange(9.0))["elbo"] - capped["elbo"] == pytest.approx(lost, abs=0.01)


def active(summary):
    return [sum(axis["active"]) for axis in summary["factors"]]


@pytest.mark.parametrize(
    "prior", ["Horseshoe", "SoftLaplace(0, 0.1)", "Normal(0, 1)", "SpikeAndSlab(factor)"]
)
@pytest.mark.parametrize("factors", [0, 3])
def test_every_prior_keeps_the_true_number_of_factors(famc, prior, factors):
    _, y = planted(np.random.default_rng(3), 120, 200, factors, noise=1)
    summary = fit(famc, "cellij", "--set", f"weights={prior}", "--set", "factor=8", a=y)
    assert active(summary) == [factors]
    loadings = famc.table("export", "fit", "a.w")
    assert loadings.shape == (200, 8)
    assert abs(loadings.iloc[:, factors:]).max(axis=None) < 1e-6


def test_a_weak_factor_that_two_share_at_first_is_not_dropped_with_them(famc):
    """The steps of a walk are tied, so independent guides overcharge its factors."""
    rng = np.random.default_rng(6)
    z = 0.15 * rng.normal(size=(300, 5)).cumsum(0)
    y = z @ rng.normal(0, 0.3, (5, 500)) + rng.normal(size=(300, 500))
    clear = (np.linalg.svd(y - y.mean(0))[1] > 1.25 * (300**0.5 + 500**0.5)).sum()
    (famc.folder / "walk.fam").write_text(
        "axis sample, feature\naxis factor = 5\ndata y[sample, feature]\n"
        "latent step[sample, factor] ~ Normal(0, 1)\nlatent w[feature, factor] ~ Normal(0, 1)\n"
        "observe y ~ Gaussian(y, sum(factor, 0.15 * cumsum(sample, step) * w), sample, feature)\n"
    )
    assert active(fit(famc, "walk.fam", y=y))[0] >= clear == 4


def test_factors_are_added_while_all_are_in_use_but_not_past_a_set_number(famc):
    rng = np.random.default_rng(4)
    y = rng.normal(size=(150, 18)) @ rng.normal(size=(18, 200)) + rng.normal(size=(150, 200))
    assert active(fit(famc, "mofa", a=y)) == [18]
    assert famc.table("export", "fit", "z").shape == (150, 30)
    assert active(fit(famc, "mofa", "--set", "factor=15", a=y)) == [15]


def test_a_factor_of_the_cases_alone_is_handed_to_their_set(famc):
    rng = np.random.default_rng(5)
    case = np.arange(200) % 3 == 0
    own = rng.normal(size=(200, 1))
    y = rng.normal(size=(200, 2)) @ rng.normal(0, 0.5, (2, 300)) + rng.normal(size=(200, 300))
    y += case[:, None] * own * rng.normal(0, 0.8, 300)
    model = """axis sample, feature
axis shared = 4
axis special = 3
data y[sample, feature]
data case[sample]
latent z[sample, shared] ~ Normal(0, 1)
latent t[sample, special] ~ Normal(0, 1)
latent w[feature, shared] ~ Normal(0, 1)
latent v[feature, special] ~ Normal(0, 1)
observe y ~ Gaussian(y, sum(shared, z * w) + case * sum(special, t * v), sample, feature)
"""
    assert active(fit(famc, model, y=y, case=case * 1)) == [2, 1]
    assert abs(np.corrcoef(own[case, 0], vector(famc, "t")[case, 0])[0, 1]) > 0.98


PRIORS = {
    "Normal(0, 1)": lambda rng, shape: rng.normal(size=shape),
    "Laplace(0, 0.5)": lambda rng, shape: rng.laplace(0, 0.5, shape),
    "Horseshoe": lambda rng, shape: 0.1 * rng.normal(size=shape) * abs(rng.standard_cauchy(shape)),
    "SpikeAndSlab(factor)": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.2),
}


@pytest.mark.parametrize("truth", PRIORS)
def test_compare_puts_the_true_prior_first_with_twice_the_factors(famc, truth):
    rng = np.random.default_rng(6)
    y = rng.normal(size=(200, 4)) @ PRIORS[truth](rng, (4, 400)) + 0.5 * rng.normal(size=(200, 400))
    pd.DataFrame(y).add_prefix("g").rename(index="s{}".format).to_csv(famc.folder / "y.tsv", sep="\t")
    options = ["--vary", "weights=" + ",".join(PRIORS), "--set", "factor=8", "--data", "a=y.tsv"]
    famc("compare", "cellij", *options, "--out", "out")
    table = pd.read_csv(famc.folder / "out/comparison.tsv", sep="\t")
    assert truth in table.iloc[0].to_string()
