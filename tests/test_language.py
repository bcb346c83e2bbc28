"""Functions along an axis and distributions over one, through the compiler, against NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import famc as package

QUIET = {"verbose": False}


def table(values):
    return pd.DataFrame(values).add_prefix("r", axis=0).add_prefix("c")


def column(values):
    return pd.Series(values).add_prefix("r")


def evaluated(declarations, lets, data):
    """Each expression's value, from a fit that has nothing to do with them."""
    text = "\n".join(
        [declarations, *(f"let e{i} = {e}" for i, e in enumerate(lets)), "latent idle ~ Normal(0, 1)"]
    )
    fit = package.fit(text, data, steps=1, **QUIET)
    return [np.asarray(fit.mean(f"e{i}")) for i in range(len(lets))]


def test_functions_along_an_axis_match_numpy_with_missing_entries_orders_and_groups():
    rng = np.random.default_rng(0)
    x, time, who = rng.normal(size=(300, 7)), rng.normal(size=300), rng.integers(40, size=300)
    y = np.where(rng.random(x.shape) < 0.1, np.nan, x)
    walked = pd.DataFrame(x).iloc[np.argsort(time)].groupby(who[np.argsort(time)])
    expected = {
        "logsumexp(c, 1000 * x)": special.logsumexp(1000 * x, 1),
        "log(sum(r, exp(1000 * x)))": special.logsumexp(1000 * x, 0),
        "softmax(c, 20 * x)": special.softmax(20 * x, 1),
        "logsumexp(r, y)": np.log(np.nansum(np.exp(y), 0)),
        "largest(r, y - 9)": np.nanmax(y, 0) - 9,
        "smallest(r, c, x)": x.min(),
        "cumsum(r, y)": np.nancumsum(y, 0),
        "cumprod(c, y)": np.nancumprod(y, 1),
        "cumprod(c, x > -1) > 0": np.cumprod(x > -1, 1),
        "lag(r, y)": np.vstack([np.zeros(7), y[:-1]]),
        "cumsum(r, x, by = time, within = who)": walked.cumsum().sort_index(),
        "lag(r, x, within = who, by = time)": walked.shift(fill_value=0).sort_index(),
        "erf(x^3) / x^3": special.erf(x**3) / x**3,
        "digamma(exp(5 * x))": special.digamma(np.exp(5 * x)),
        "log_cdf(Normal(0, 0.02), x)": stats.norm.logcdf(50 * x),
    }
    declarations = "axis r, c, person\ndata x[r, c]\ndata y[r, c]\ndata time[r]\ndata who[r] : person\nobserve y ~ Normal(0, 1)"
    data = {"x": table(x), "y": table(y), "time": column(time), "who": column([f"p{i}" for i in who])}
    for (text, values), found in zip(expected.items(), evaluated(declarations, expected, data), strict=True):
        assert_allclose(found, values, rtol=2e-5, atol=2e-5, err_msg=text)


@pytest.mark.parametrize("scale", [1e-3, 1, 300])
def test_densities_over_an_axis_match_scipy(scale):
    rng = np.random.default_rng(1)
    a = scale * rng.uniform(0.5, 2, (6, 4))
    p = rng.dirichlet(np.full(4, max(scale, 0.1)), 6)
    n = rng.multinomial(50, p)
    x = scale * rng.normal(size=(6, 4))
    root = np.linalg.cholesky(np.cov(rng.normal(size=(4, 12))))
    cuts, grade = np.sort(x), np.arange(6) % 5
    edges = np.column_stack([np.full(6, -np.inf), cuts, np.full(6, np.inf)]) - 0.3
    low, high = (edges[np.arange(6), grade + side] for side in (0, 1))
    flip = np.where(low > 0, -1, 1)
    tails = special.log_expit(np.sort([flip * low, flip * high], 0))
    expected = {
        "Dirichlet(c, a), p": [stats.dirichlet.logpdf(*row) for row in zip(p, a, strict=True)],
        "Multinomial(c, a), n": stats.multinomial.logpmf(n, 50, a / a.sum(1, keepdims=True)),
        "MultivariateNormal(c, c2, a, root), x": stats.multivariate_normal.logpdf(x - a, cov=root @ root.T),
        "Jointly(c, Logistic(1, a)), x": stats.logistic.logpdf(x, 1, a).sum(1),
        "Increasing(c, Normal(0, 2)), cuts": stats.norm.logpdf(cuts, 0, 2).sum(1) + np.log(24),
        "Mixture(c, p, Normal(x, 0.1)), grade": special.logsumexp(
            stats.norm.logpdf(grade[:, None], x, 0.1), 1, p
        ),
        "OrderedLogistic(c, 0.3, cuts), grade": tails[1] + np.log(-np.expm1(tails[0] - tails[1])),
    }
    arrays = {"a": a, "p": p, "n": n, "x": x, "cuts": cuts}
    declarations = "axis r, c\naxis c2 = c\ndata grade[r]\ndata root[c, c2]\n"
    declarations += "\n".join(f"data {name}[r, c]" for name in arrays) + "\nobserve x ~ Normal(0, 1)"
    data = {name: table(values) for name, values in arrays.items()}
    data |= {"grade": column(grade), "root": table(root).set_axis(data["x"].columns)}
    lets = [f"log_density({call})" for call in expected]
    for (text, values), found in zip(expected.items(), evaluated(declarations, lets, data), strict=True):
        assert_allclose(found, values, rtol=1e-4, atol=1e-4 + 1e-5 * scale, err_msg=text)


def test_missing_entries_are_integrated_out_of_densities_over_an_axis():
    rng = np.random.default_rng(6)
    p, covariance = rng.dirichlet(np.full(4, 2), 5), np.cov(rng.normal(size=(4, 6)))
    y = table(p)
    y.iloc[:, [0, 2]] = np.nan
    y.iloc[0] = p[0]
    declarations = "axis r, c\naxis c2 = c\ndata y[r, c]\ndata root[c, c2]\nobserve y ~ Normal(0, 1)"
    lets = [
        f"mean(c, log_density({law}, y))" for law in ("Dirichlet(c, 2)", "MultivariateNormal(c, c2, 1, root)")
    ]
    root = table(np.linalg.cholesky(covariance)).set_axis(y.columns)
    shares, normal = evaluated(declarations, lets, {"y": y, "root": root})
    merged = [p[1:, 1], p[1:, 3], p[1:, 0] + p[1:, 2]]
    assert_allclose(shares[1:], stats.dirichlet.logpdf(merged, [2, 2, 4]), rtol=1e-4, atol=1e-4)
    assert_allclose(
        normal[1:], stats.multivariate_normal.logpdf(p[1:, 1::2] - 1, cov=covariance[1::2, 1::2]), rtol=1e-4
    )


def test_a_held_out_entry_is_scored_at_its_own_value_inside_a_sum():
    y = table(np.random.default_rng(7).integers(1, 4, (300, 10)))
    start = "axis r, c\naxis k = 2\ndata y[r, c]\nlatent m ~ Normal(0, 0.01)\nobserve y ~ "
    laws = {
        "mixed": "Mixture(k, 1, Poisson(2 + m + 1e-3 * position(k)))",
        "plain": "Poisson(2 + m)",
        "graded": "OrderedLogistic(k, m, log(2) * (2 * position(k) - 1), lowest = 1)",
    }
    found = package.compare({name: start + law for name, law in laws.items()}, {"y": y}, **QUIET)
    density = found.set_index("candidate").heldout_lpd
    assert density["mixed"] == pytest.approx(density["plain"], abs=1e-3)
    assert density["graded"] == pytest.approx(-np.log(3), abs=1e-3)


def drawn(text, **size):
    return package.simulate(text + "\ndata y[r]\nobserve y ~ Normal(0, 1)", size=size, **QUIET).truth


def test_draws_follow_their_distributions():
    truth = drawn(
        """axis r
        axis k = 4
        axis k2 = k
        axis part = 2
        latent share[r, k] ~ Dirichlet(k, 0.2 + position(k))
        latent cuts[r, k] ~ Increasing(k, Normal(0, 1))
        latent root[r, k, k2] ~ LKJCholesky(k, k2, 1.5)
        latent x[r, k] ~ MultivariateNormal(k, k2, 3, root)
        latent side[r, k] ~ Mixture(part, 1 + 2 * position(part), Jointly(k, Normal(20 * position(part), 1)))
        latent spike[r] ~ SpikeAnd(0.3, Exponential(2))
        latent walk[r] ~ Normal(0.9 * lag(r, walk), 1)""",
        r=3000,
    )
    share, cuts, root, x, side, spike, walk = (
        np.asarray(truth[name]) for name in ("share", "cuts", "root", "x", "side", "spike", "walk")
    )
    assert (side > 10).all(1).mean() == (side > 10).any(1).mean() == pytest.approx(0.75, abs=0.03)
    assert (spike == 0).mean() == pytest.approx(0.7, abs=0.03)
    for values, law in [
        (share[:, 0], stats.beta(0.2, 6.6)),
        (share[:, 3], stats.beta(3.2, 3.6)),
        (stats.norm.cdf(cuts[:, 1]), stats.beta(2, 3)),
        ((root[:, 3] * root[:, 1]).sum(1), stats.beta(2.5, 2.5, -1, 2)),
        (np.linalg.solve(root, x[..., None] - 3)[:, 3, 0], stats.norm()),
        (spike[spike > 0], stats.expon(0, 0.5)),
        (walk[1:] - 0.9 * walk[:-1], stats.norm()),
    ]:
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "most_gap"),
    [
        ("x[r, k] ~ Dirichlet(k, 5)", 0.1),
        ("x[r, k] ~ Increasing(k, Normal(0, 1))", 1.2),
        ("x[r, k] ~ Increasing(k, Beta(2, 3))", 1.2),
        ("x[r, k, k2] ~ LKJCholesky(k, k2, 8)", 0.1),
        ("x[r] ~ SpikeAnd(0.3, LogitNormal(1, 2))", 0.01),
        ("x[r] ~ SpikeAnd(0.3, Gamma(5, 1))", 0.02),
    ],
)
def test_a_prior_alone_has_an_elbo_just_below_zero(prior, most_gap):
    """It is minus the guide's divergence from the prior, if the density and the Jacobian have all their constants."""
    text = f"axis r\naxis k = 4\naxis k2 = k\ndata y[r]\nlatent {prior}\nobserve y ~ Normal(0, 1)"
    summary = package.fit(text, {"y": column(np.zeros(200))}, **QUIET).summary
    gap = stats.norm.logpdf(0) - summary["elbo"] / 200
    assert -4 * summary["elbo_se"] / 200 - 1e-5 < gap < most_gap


def test_a_dirichlet_and_multinomial_give_the_known_posterior_evidence_and_held_out_density():
    rng = np.random.default_rng(2)
    counts = rng.multinomial(400, rng.dirichlet(np.full(12, 3), 100))
    text = "axis r, c\ndata y[r, c]\nlatent p[r, c] ~ Dirichlet(c, 3)\nobserve y ~ Multinomial(c, p)"
    fit = package.fit(text, {"y": table(counts)}, **QUIET)
    evidence = stats.dirichlet_multinomial.logpmf(counts, np.full(12, 3), 400).sum()
    assert evidence - 15 < fit.summary["elbo"] < evidence + 4 * fit.summary["elbo_se"]
    exact = stats.beta(counts + 3, 433 - counts)
    assert (abs(fit.mean("p") - exact.mean()) / exact.std()).mean(axis=None) < 0.1
    assert (fit.sd("p") / exact.std()).mean(axis=None) == pytest.approx(1, abs=0.1)
    assert_allclose(fit.predict("y").sum(axis=1), 400, rtol=1e-3)

    shares = np.arange(1, 13) / 78
    known = {"y": table(rng.poisson(400 * shares, (500, 12)))}
    models = {
        "given": "axis r, c\ndata y[r, c]\nlatent p[c] ~ Dirichlet(c, 3)\nobserve y ~ Multinomial(c, p)",
        "free": "axis r, c\ndata y[r, c]\nlatent p[c] ~ Gamma(3, 0.1)\nobserve y ~ Poisson(p)",
    }
    assert np.ptp(package.compare(models, known, **QUIET).heldout_lpd) < 0.1


def test_a_prior_that_reads_its_past_gives_the_smoothers_means_and_sds():
    rng = np.random.default_rng(3)
    time, who = rng.permutation(120), np.arange(120) % 3
    y = np.sin(time / 9 + who) + 0.5 * rng.normal(size=120)
    text = """axis r, person
    data y[r]
    data time[r]
    data who[r] : person
    latent z[r] ~ Normal(0.9 * lag(r, z, by = time, within = who), 0.3)
    observe y ~ Normal(z, 0.5)"""
    fit = package.fit(
        text, {"y": column(y), "time": column(time), "who": column([f"p{i}" for i in who])}, **QUIET
    )
    steps = np.eye(120)
    for person in range(3):
        own = sorted(np.flatnonzero(who == person), key=time.__getitem__)
        steps[own[1:], own[:-1]] = -0.9
    covariance = np.linalg.inv(steps.T @ steps / 0.09 + 4 * np.eye(120))
    assert fit.summary["elbo_se"] == 0
    assert_allclose(np.ravel(fit.mean("z")), covariance @ (4 * y), atol=0.01)
    assert_allclose(np.ravel(fit.sd("z")), np.sqrt(np.diag(covariance)), rtol=0.02)


def test_data_that_read_their_past_are_simulated_and_fitted():
    text = "axis r, c\ndata y[r, c]\nlatent keep ~ Beta(2, 2)\nobserve y ~ Poisson(2 + keep * lag(r, y))"
    data = package.simulate(text, size={"r": 200, "c": 20}, fix={"keep": 0.6}, **QUIET).data
    assert float(package.fit(text, data, **QUIET).mean("keep")) == pytest.approx(0.6, abs=0.03)


def test_what_is_missing_for_being_low_does_not_bias_the_level():
    text = """axis r, c
    data y[r, c]
    latent centre ~ Normal(0, 3)
    latent slope ~ Normal(0, 3)
    latent level[r] ~ Normal(centre, 1)
    observe y ~ Normal(level, 0.5)
    observe seen(y) ~ BernoulliLogit(slope * level)"""
    data = package.simulate(text, size={"r": 1500, "c": 4}, fix={"centre": -0.5, "slope": 2}, **QUIET).data
    assert np.nanmean(data["y"]) > 0
    fit = package.fit(text, data, **QUIET)
    assert float(fit.mean("centre")) == pytest.approx(-0.5, abs=0.1)
    assert_allclose(fit.predict("y").iloc[:, 0], np.ravel(fit.mean("level")), atol=1e-4)
    assert float(fit.mean("slope")) == pytest.approx(2, abs=0.25)


def test_censored_times_give_the_estimates_of_maximum_likelihood():
    rng = np.random.default_rng(4)
    time, end = 5 * rng.weibull(1.7, 2000), rng.uniform(0, 8, 2000)
    text = """axis r
    data time[r]
    data event[r]
    param shape : positive = 1
    param scale : positive = 1
    observe time ~ RightCensored(Weibull(shape, scale), event)"""
    fit = package.fit(
        text, {"time": column(np.minimum(time, end)), "event": column(1.0 * (time < end))}, **QUIET
    )
    shape, _, scale = stats.weibull_min.fit(
        stats.CensoredData.right_censored(np.minimum(time, end), time >= end), floc=0
    )
    assert_allclose([float(fit.mean("shape")), float(fit.mean("scale"))], [shape, scale], rtol=2e-3)


def test_a_mixture_of_observations_finds_its_components():
    rng = np.random.default_rng(5)
    y = rng.normal(rng.choice([20, 26, 35], 900, p=[0.2, 0.3, 0.5]))
    text = """axis r
    axis part = 3
    data y[r]
    latent share[part] ~ Dirichlet(part, 1)
    latent centre[part] ~ Normal(0, 50)
    observe y ~ Mixture(part, share, Normal(centre, 1))"""
    fit = package.fit(text, {"y": column(y)}, **QUIET)
    order = np.argsort(np.ravel(fit.mean("centre")))
    assert_allclose(np.ravel(fit.mean("centre"))[order], [20, 26, 35], atol=0.3)
    assert_allclose(np.ravel(fit.mean("share"))[order], [0.2, 0.3, 0.5], atol=0.05)


@pytest.mark.parametrize(
    "penalty",
    [
        "(w[gene = a] - w[gene = b])^2",
        "sum(gene, (a - b) * w)^2",
        "links * (w - w[gene = other])^2",
        "sum(gene, other, links * sum(k, (w - w[gene = other])^2))",
    ],
)
def test_a_squared_difference_over_edges_costs_in_proportion_to_them(famc, penalty):
    (famc.folder / "m.fam").write_text(
        "axis gene, edge\naxis other = gene\naxis k = 5\ndata y[gene]\ndata a[edge] : gene\ndata b[edge] : gene\n"
        "data links[gene, other] default 0\nlatent w[gene, k] ~ Normal(0, 1)\nobserve y ~ Normal(sum(k, w), 1)\n"
        f"target += -{penalty}\n"
    )
    costs = []
    for genes in (500, 2000):
        ends = {"a": np.arange(genes), "b": (np.arange(genes) + 1) % genes}
        edges = pd.DataFrame({name: [f"r{i}" for i in end] for name, end in ends.items()})
        edges.add_prefix("e", axis=0).to_csv(famc.folder / "edges.csv")
        edges.set_axis(["gene", "other"], axis=1).to_csv(famc.folder / "links.csv", index=False)
        column(np.sin(np.arange(genes))).rename("y").to_csv(famc.folder / "y.csv")
        data = ["links=links.csv"] if "links" in penalty else ["a=edges.csv:a", "b=edges.csv:b"]
        text = famc("explain", "m.fam", "--data=y=y.csv", *(f"--data={pair}" for pair in data)).stdout
        costs.append(float(text.split("costs about ")[1].split()[0]))
    assert costs[1] / costs[0] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("difference", ["w[gene = a] - w[gene = b]", "sum(gene, (a - b) * w)"])
def test_a_difference_over_edges_has_an_exact_expectation(difference):
    """Some edges join a gene to itself, and so add nothing."""
    rng = np.random.default_rng(0)
    ends = rng.integers(60, size=(2, 300))
    ends[1, :20] = ends[0, :20]
    incidence = np.eye(60)[ends[0]] - np.eye(60)[ends[1]]
    precision, y = 2 * np.eye(60) + incidence.T @ incidence, rng.normal(size=60)
    text = f"""axis gene, edge
    data y[gene]
    data a[edge] : gene
    data b[edge] : gene
    latent w[gene] ~ Normal(0, 1)
    observe y ~ Normal(w, 1)
    target += -({difference})^2 / 2"""
    a, b = (column([f"r{i}" for i in end]) for end in ends)
    fit = package.fit(text, {"y": column(y), "a": a, "b": b}, **QUIET)
    mean = np.linalg.solve(precision, y)
    best = (y @ (mean - y) - np.log(2 * np.pi * np.diag(precision)).sum()) / 2
    assert fit.summary["elbo"] == pytest.approx(best, abs=0.02)
