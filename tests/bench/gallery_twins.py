"""The entries of gallery.py, written in NumPyro."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from gallery import CONTEXTS, FACTORS
from jax.scipy import stats
from twins import latent


def scores(y: jax.Array) -> jax.Array:
    return latent("z", dist.Normal(), y.shape[0], FACTORS)


def weights(y: jax.Array, prior: dist.Distribution, name: str = "w") -> jax.Array:
    return latent(name, prior, y.shape[1], FACTORS)


def level(y: jax.Array) -> jax.Array:
    return latent("offset", dist.Normal(0, 2), y.shape[1]) + scores(y) @ weights(y, dist.Normal()).T


def noise(y: jax.Array) -> jax.Array:
    return jnp.sqrt(latent("variance", dist.InverseGamma(1.0, 0.3), y.shape[1]))


def observe(y: jax.Array, law: dist.Distribution) -> None:
    numpyro.factor("y", law.log_prob(y).sum())


def gaussian(y: jax.Array, signal: jax.Array) -> None:
    observe(y, dist.Normal(latent("offset", dist.Normal(), y.shape[1]) + signal, noise(y)))


def weighted(y: jax.Array, prior: dist.Distribution) -> None:
    gaussian(y, scores(y) @ weights(y, prior).T)


def multiplicative_gamma(y: jax.Array) -> None:
    precision = jnp.cumprod(latent("step", dist.Gamma(3.1), FACTORS))
    weighted(y, dist.Normal(0, (precision * weights(y, dist.Gamma(1.5, 1.5), "local")) ** -0.5))


def cumulative_shrinkage(y: jax.Array) -> None:
    active = jnp.cumprod(latent("survives", dist.Beta(5.0, 1.0), FACTORS))
    state = dist.Categorical(jnp.stack([active, 1 - active], -1))
    law = dist.MixtureSameFamily(state, dist.InverseGamma(2.0, jnp.array([1, 0.0025])).expand((FACTORS, 2)))
    variance = latent("size", dist.LogNormal(), FACTORS)
    numpyro.factor("mixed", (law.log_prob(variance) - dist.LogNormal().log_prob(variance)).sum())
    weighted(y, dist.Normal(0, jnp.sqrt(variance)))


def dirichlet_laplace(y: jax.Array) -> None:
    weighted(y, dist.Laplace(0, weights(y, dist.Gamma(0.5, 0.5), "local")))


def r2d2(y: jax.Array) -> None:
    local = weights(y, dist.Gamma(0.25, latent("rate", dist.Gamma(0.5), FACTORS)), "local")
    weighted(y, dist.Laplace(0, jnp.sqrt(local / 2)))


def three_parameter_beta(y: jax.Array) -> None:
    rate = weights(y, dist.Gamma(0.5, 1 / latent("global", dist.InverseGamma(0.5, 0.5), FACTORS)), "rate")
    weighted(y, dist.Normal(0, jnp.sqrt(weights(y, dist.Gamma(0.5, rate), "local"))))


def adaptive_mixture(y: jax.Array) -> None:
    share = latent("share", dist.Dirichlet(jnp.ones(6)), FACTORS)
    parts = dist.Normal(0, 0.01 * 3.0 ** jnp.arange(6)).expand((FACTORS, 6))
    weighted(y, dist.MixtureSameFamily(dist.Categorical(share), parts))


def point_exponential(y: jax.Array) -> None:
    """NumPyro's guide has no mass at zero, so the gate is relaxed."""
    share = latent("share", dist.Beta(1.0, 1.0), FACTORS)
    gate = jax.nn.sigmoid(weights(y, dist.Logistic(jax.scipy.special.logit(share) / 0.1, 10), "gate"))
    gaussian(y, scores(y) @ (gate * weights(y, dist.Exponential(latent("rate", dist.Gamma(1.0), FACTORS)))).T)


def graph_smooth(y: jax.Array) -> None:
    scale = latent("scale", dist.HalfNormal(), FACTORS)
    source = weights(y, dist.Normal(0, scale), "source")
    neighbours = (jnp.arange(len(source))[:, None] + jnp.array([-2, -1, 1, 2])) % len(source)
    weighted(y, dist.Normal((source + source[neighbours].sum(1)) / 5**0.5, 0.3 * scale))


def autoregressive(y: jax.Array) -> None:
    memory = latent("memory", dist.Beta(2.0, 2.0), FACTORS)
    z = latent("z", dist.Normal().mask(False), y.shape[0], FACTORS)
    later = stats.norm.logpdf(z[1:], memory * z[:-1], jnp.sqrt(1 - memory**2))
    numpyro.factor("path", stats.norm.logpdf(z[0]).sum() + later.sum())
    gaussian(y, z @ weights(y, dist.Normal()).T)


def correlated(y: jax.Array) -> None:
    root = latent("root", dist.LKJCholesky(FACTORS, 2.0))
    gaussian(
        y, latent("z", dist.MultivariateNormal(0, scale_tril=root), len(y)) @ weights(y, dist.Normal()).T
    )


def clustered(y: jax.Array) -> None:
    parts = dist.Normal(
        latent("centre", dist.Normal(), 5, FACTORS), latent("width", dist.LogNormal(-1, 0.5), FACTORS)
    )
    law = dist.MixtureSameFamily(
        dist.Categorical(latent("share", dist.Dirichlet(jnp.ones(5)))), parts.to_event(1)
    )
    gaussian(y, latent("z", law, len(y)) @ weights(y, dist.Normal()).T)


def multinomial(y: jax.Array) -> None:
    observe(y, dist.MultinomialLogits(level(y), y.sum(1)))


def beta_binomial(y: jax.Array) -> None:
    share, size = jax.nn.sigmoid(level(y)), latent("concentration", dist.LogNormal(3, 1.5), y.shape[1])
    observe(y, dist.BetaBinomial(size * share, size * (1 - share), 4))


def ordinal(y: jax.Array) -> None:
    free = latent("cuts", dist.Normal(0, 3), y.shape[1], 4)
    law = dist.OrderedLogistic(
        scores(y) @ weights(y, dist.Normal()).T, dist.transforms.OrderedTransform()(free)
    )
    observe(y.astype(int), law)


def censored(y: jax.Array) -> None:
    loc, scale = level(y), noise(y)
    inside = dist.LogNormal(loc, scale).log_prob(jnp.maximum(y, 0.3))
    numpyro.factor("y", jnp.where(y > 0, inside, stats.norm.logcdf(-1, loc, scale)).sum())


def survival(y: jax.Array) -> None:
    shape = latent("shape", dist.LogNormal(0, 0.5), y.shape[1])
    log_hazard = shape * (jnp.log(abs(y)) - level(y))
    numpyro.factor("y", ((y > 0) * (jnp.log(shape) + log_hazard) - jnp.exp(log_hazard)).sum())


def topics(y: jax.Array) -> None:
    """Each Dirichlet is a set of Gammas over their sum."""
    share, usage = latent("share", dist.Gamma(0.3), len(y), FACTORS), weights(y, dist.Gamma(0.5))
    probs = (share / share.sum(1, keepdims=True)) @ (usage / usage.sum(0)).T
    numpyro.factor("y", jax.scipy.special.xlogy(y, probs).sum())


def hpf(y: jax.Array) -> None:
    z = latent("z", dist.Gamma(0.3, latent("cell_rate", dist.Gamma(3.0, 3.0), len(y), 1)), len(y), FACTORS)
    w = weights(y, dist.Gamma(0.3, latent("gene_rate", dist.Gamma(3.0, 3.0), y.shape[1], 1)))
    observe(y, dist.Poisson(z @ w.T))


def tensor(y: jax.Array) -> None:
    scale = latent("scale", dist.HalfCauchy(1.0), FACTORS)
    w = latent("w", dist.Normal(0, scale), y.shape[1] // CONTEXTS, 1, FACTORS)
    both = (w * latent("activity", dist.Normal(), CONTEXTS, FACTORS)).reshape(-1, FACTORS)
    observe(y, dist.Normal(scores(y) @ both.T, noise(y)))


def contrastive(y: jax.Array) -> None:
    case = jnp.arange(len(y))[:, None] % 2
    w = weights(y, dist.Normal(0, latent("scale", dist.HalfCauchy(1.0), FACTORS)))
    v = latent("v", dist.Normal(0, latent("salience", dist.HalfCauchy(1.0), 5)), y.shape[1], 5)
    own = latent("shift", dist.Normal(), y.shape[1]) + latent("t", dist.Normal(), len(y), 5) @ v.T
    gaussian(y, scores(y) @ w.T + case * own)
