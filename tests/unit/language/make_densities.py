"""Writes densities.tsv beside this file: SciPy's log density and mean for each standard distribution.

Those that SciPy lacks are composed from ones that it has, or integrated numerically.
"""

from pathlib import Path

import numpy as np
from scipy import integrate, special, stats


def from_scipy(make, has_mean=True):
    def reference(x, *arguments):
        distribution = make(*arguments)
        log_density = distribution.logpmf if hasattr(distribution, "logpmf") else distribution.logpdf
        return log_density(x), distribution.mean() if has_mean else np.nan

    return reference


def through_logit(make):
    return lambda x, *arguments: (
        make(*arguments).logpdf(special.logit(x)) - np.log(x) - np.log1p(-x),
        np.nan,
    )


def negative_binomial(mean, concentration):
    return stats.nbinom(concentration, concentration / (concentration + mean))


def bernoulli_logit(x, logit):
    return special.log_expit(logit if x else -logit), special.expit(logit)


def laplace_mixture(x, prob, spike, slab):
    parts = stats.laplace(0, [1 / slab, 1 / spike]).logpdf(x)
    return special.logsumexp(parts, b=[prob, 1 - prob]), 0


def continuous_bernoulli(x, prob):
    def unnormalised(v):
        return prob**v * (1 - prob) ** (1 - v)

    total = integrate.quad(unnormalised, 0, 1)[0]
    return np.log(unnormalised(x) / total), integrate.quad(lambda v: v * unnormalised(v), 0, 1)[0] / total


def zero_inflated(x, logit, mean, concentration):
    counts = special.log_expit(-logit) + negative_binomial(mean, concentration).logpmf(x)
    return np.logaddexp(counts, special.log_expit(logit) if x == 0 else -np.inf), special.expit(-logit) * mean


def spike_slab(x, prob, scale):
    return np.log1p(-prob) if x == 0 else np.log(prob) + stats.norm(0, scale).logpdf(x), 0


def dropout_normal(x, loc, scale, decay):
    normal = stats.norm(loc, scale)
    mean = normal.expect(lambda v: -v * np.expm1(-decay * v * v))
    if x == 0:
        return np.log(normal.expect(lambda v: np.exp(-decay * v * v))), mean
    return normal.logpdf(x) + np.log(-np.expm1(-decay * x * x)), mean


def spike_and_exponential(x, prob, rate):
    return np.log1p(-prob) if x == 0 else np.log(prob) + stats.expon(0, 1 / rate).logpdf(x), prob / rate


def censored(make, low=-np.inf, high=np.inf):
    def reference(x, *arguments):
        value = make(*arguments)
        inside = value.logsf(high) if x >= high else value.logpdf(x)
        return value.logcdf(low) if x <= low else inside, value.mean()

    return reference


def weibull(shape, scale):
    return stats.weibull_min(shape, scale=scale)


def signed_time(x, shape, scale):
    return censored(weibull, high=-x if x < 0 else np.inf)(abs(x), shape, scale)


LOCATION_SCALE = [(0.3, -1, 2), (-4, 0.5, 0.7)], [(1e6, 0, 1e-3), (5000.001, 5000, 1e-4), (1, 0, 1e12)]
SCALE = [(0.3, 2), (4, 0.7)], [(1e-20, 1), (1e9, 1e-3)]
TWO_POSITIVES = [(0.3, 2.5, 3), (4, 1.2, 0.7)], [(1e-20, 0.01, 0.01), (1e12, 0.001, 0.001), (1, 1e5, 1e5)]

# For each: the reference, ordinary cases and extreme cases. A case is x and then the arguments.
TABLE = {
    "Normal(a, b)": (from_scipy(stats.norm), *LOCATION_SCALE),
    "Cauchy(a, b)": (from_scipy(stats.cauchy), *LOCATION_SCALE),
    "Logistic(a, b)": (from_scipy(stats.logistic), *LOCATION_SCALE),
    "Laplace(a, b)": (from_scipy(stats.laplace), LOCATION_SCALE[0], [(0.7, 0, 1e-3), (1, 0, 1e12)]),
    "SoftLaplace(a, b)": (from_scipy(stats.hypsecant), LOCATION_SCALE[0], [(60, 0, 0.1), (-60, 0, 0.1)]),
    "StudentT(a, b, c)": (
        from_scipy(stats.t),
        [(0.3, 4, -1, 2), (-4, 1.5, 0.5, 0.7)],
        [(2, 1e9, 0, 1), (1e12, 1.001, 0, 1e-3)],
    ),
    "LaplaceMixture(a, b, c)": (
        laplace_mixture,
        [(0.1, 0.3, 20, 0.01), (-2, 0.8, 3, 1)],
        [(30, 1e-12, 20, 0.01)],
    ),
    "LogNormal(a, b)": (
        from_scipy(lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc))),
        [(0.3, -1, 2), (4, 0.5, 0.7)],
        [(1e-30, 0, 5), (1e30, 10, 0.1)],
    ),
    "HalfNormal(a)": (from_scipy(lambda scale: stats.halfnorm(0, scale)), *SCALE),
    "HalfCauchy(a)": (from_scipy(lambda scale: stats.halfcauchy(0, scale), has_mean=False), *SCALE),
    "Exponential(a)": (from_scipy(lambda rate: stats.expon(0, 1 / rate)), *SCALE),
    "Gamma(a, b)": (from_scipy(lambda shape, rate: stats.gamma(shape, 0, 1 / rate)), *TWO_POSITIVES),
    "InverseGamma(a, b)": (from_scipy(lambda shape, scale: stats.invgamma(shape, 0, scale)), *TWO_POSITIVES),
    "LogitNormal(a, b)": (
        through_logit(stats.norm),
        [(0.3, -1, 2), (0.9, 0.5, 0.7)],
        [(1e-30, -7.6, 2), (1 - 1e-12, 0, 3)],
    ),
    "Beta(a, b)": (
        from_scipy(stats.beta),
        [(0.3, 2, 3), (0.9, 0.5, 0.7)],
        [(1e-30, 0.5, 0.5), (1 - 1e-12, 1, 1), (0.5, 1e5, 1e5)],
    ),
    "ContinuousBernoulli(a)": (
        continuous_bernoulli,
        [(0.3, 0.2), (0.9, 0.7), (0.2, 0.5)],
        [(0.1, 0.5001), (0.01, 1e-9), (0.99, 1 - 1e-9)],
    ),
    "RelaxedBernoulli(a, b)": (
        through_logit(
            lambda prob, temperature: stats.logistic(special.logit(prob) / temperature, 1 / temperature)
        ),
        [(0.3, 0.2, 0.1), (0.9, 0.7, 2)],
        [(1e-30, 1e-6, 0.1)],
    ),
    "Bernoulli(a)": (from_scipy(stats.bernoulli), [(0, 0.2), (1, 0.7)], [(0, 0), (1, 1), (1, 1e-30)]),
    "BernoulliLogit(a)": (bernoulli_logit, [(0, -1), (1, 0.7)], [(0, 800), (1, -800), (1, 800)]),
    "Binomial(a, b)": (
        from_scipy(stats.binom),
        [(0, 5, 0.2), (7, 9, 0.7)],
        [(0, 0, 0.5), (4, 4, 1), (0, 4, 0), (3, 1e7, 1e-7), (500000, 1e6, 0.5)],
    ),
    "Poisson(a)": (from_scipy(stats.poisson), [(0, 0.2), (7, 3)], [(0, 0), (3, 1e-30), (2e6, 2.001e6)]),
    "NegativeBinomial(a, b)": (
        from_scipy(negative_binomial),
        [(0, 0.2, 3), (7, 3, 0.5)],
        [(0, 0, 2), (3, 2, 1e6), (2e6, 1e6, 10), (5, 1e3, 1e-4)],
    ),
    "ZeroInflated(a, NegativeBinomial(b, c))": (
        zero_inflated,
        [(0, -1, 2, 3), (7, 0.5, 3, 0.5)],
        [(0, -800, 1e3, 100), (3, 800, 2, 2)],
    ),
    "SpikeSlab(a, b)": (spike_slab, [(0, 0.3, 2), (-1, 0.8, 0.5)], [(50, 1e-12, 0.01)]),
    "SpikeAnd(a, Exponential(b))": (spike_and_exponential, [(0, 0.3, 2), (1, 0.8, 0.5)], [(50, 1e-12, 100)]),
    "Weibull(a, b)": (from_scipy(weibull), TWO_POSITIVES[0], [(1e-20, 0.2, 1), (30, 50, 20)]),
    "BetaBinomial(a, b, c)": (
        from_scipy(stats.betabinom),
        [(0, 5, 0.2, 2), (7, 9, 3, 0.7)],
        [(3, 1e6, 1e-3, 1e3), (40, 100, 1e6, 1e6)],
    ),
    "RightCensored(Weibull(a, b), x < 1)": (
        lambda x, *arguments: censored(weibull, high=x if x >= 1 else np.inf)(x, *arguments),
        TWO_POSITIVES[0],
        [(1e4, 3, 1)],
    ),
    "SignedTime(Weibull(a, b))": (signed_time, [(0.3, 2.5, 3), (-4, 1.2, 0.7)], [(-1e4, 3, 1)]),
    **{
        f"Censored({call}, low = 1, high = 2)": (
            censored(make, 1, 2),
            [(x, 0.8, 1.5) for x in (0.5, 1.5, 3)],
            [(0.5, *above), (3, *below)],
        )
        for call, make, above, below in (
            ("Normal(a, b)", stats.norm, (500, 0.1), (-40, 1)),
            ("Laplace(a, b)", stats.laplace, (50, 0.1), (-40, 1)),
            ("Logistic(a, b)", stats.logistic, (500, 0.1), (-40, 1)),
            ("LogNormal(a, b)", lambda a, b: stats.lognorm(b, scale=np.exp(a)), (30, 0.1), (-40, 1)),
            ("Weibull(a, b)", weibull, (30, 1e3), (5, 0.01)),
            ("Exponential(a * b)", lambda a, b: stats.expon(0, 1 / (a * b)), (1e-12, 1), (1e3, 1)),
            ("HalfNormal(a * b)", lambda a, b: stats.halfnorm(0, a * b), (1e6, 1), (0.1, 1)),
        )
    },
    "DropoutNormal(a, b, c)": (dropout_normal, [(0, 1, 0.7, 0.3), (2, 1.5, 1, 0.1)], [(1e-9, 1, 1, 0.1)]),
}


def main():
    lines = ["distribution\tkind\tlog_density\tmean\tx and arguments"]
    for call, (reference, ordinary, extreme) in TABLE.items():
        for kind, cases in (("ordinary", ordinary), ("extreme", extreme)):
            for case in cases:
                results = "\t".join(f"{value:.13g}" for value in reference(*case))
                lines.append(f"{call}\t{kind}\t{results}\t{' '.join(map(repr, case))}")
    Path(__file__).with_name("densities.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
