"""The models in models/, written in NumPyro: float32, mean field, with the whole loop compiled."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, init_to_uniform
from numpyro.infer.autoguide import AutoNormal

FACTORS = 20
BATCHES = 8
Arrays = dict[str, jax.Array]
Guides = dict[str, tuple[np.ndarray, np.ndarray]]


def latent(name: str, prior: dist.Distribution, *shape: int) -> jax.Array:
    return numpyro.sample(name, prior.expand(shape).to_event(len(shape)))


def horseshoe(y: jax.Array, seen: jax.Array | bool = True) -> None:
    n, d = y.shape
    z = latent("z", dist.Normal(), n, FACTORS)
    scale = latent("global", dist.HalfCauchy(0.1)) * latent("local", dist.HalfCauchy(1.0), FACTORS, d)
    w = latent("w", dist.Normal(0, scale), FACTORS, d)
    noise = jnp.sqrt(latent("variance", dist.InverseGamma(1.0, 1.0), d))
    numpyro.sample("y", dist.Normal(z @ w, noise).mask(seen).to_event(2), obs=y)


def network(y: jax.Array, network: jax.Array) -> None:
    (n, m), k = y.shape, network.shape[1]
    known = jax.scipy.special.logit(jnp.clip(network, 0.005, 0.995))
    edge = jax.nn.sigmoid(latent("edge", dist.Normal(known, 2), m, k))
    effect = latent("effect", dist.Normal(), m, k)
    activity = jnp.exp(latent("activity", dist.Normal(0, 2), n, k))
    depth = jax.nn.sigmoid(latent("depth", dist.Normal(0, 3), n, 1))
    mean = (depth * activity) @ (edge * effect).T
    numpyro.sample("y", dist.Normal(mean, latent("noise", dist.LogNormal())).to_event(2), obs=y)


def counts(y: jax.Array) -> None:
    n, m = y.shape
    signal = latent("z", dist.Normal(), n, FACTORS) @ latent("w", dist.Normal(), FACTORS, m)
    concentration = latent("concentration", dist.LogNormal(), m)
    logits = latent("level", dist.Normal(0, 3), m) + signal - jnp.log(concentration)
    numpyro.sample("y", dist.NegativeBinomialLogits(concentration, logits).to_event(2), obs=y)


def binary(y: jax.Array) -> None:
    n, d = y.shape
    signal = latent("z", dist.Normal(), n, FACTORS) @ latent("w", dist.Laplace(0, 0.5), FACTORS, d)
    numpyro.sample(
        "y", dist.BernoulliLogits(latent("level", dist.Normal(0, 3), d) + signal).to_event(2), obs=y
    )


def student(y: jax.Array) -> None:
    n, d = y.shape
    signal = latent("z", dist.Normal(), n, FACTORS) @ latent("w", dist.Normal(), FACTORS, d)
    numpyro.sample("y", dist.StudentT(4, signal, latent("noise", dist.LogNormal(), d)).to_event(2), obs=y)


def poisson(y: jax.Array) -> None:
    n, d = y.shape
    rate = latent("z", dist.Gamma(0.5, 2), n, FACTORS) @ latent("w", dist.Gamma(0.5, 2), FACTORS, d)
    numpyro.sample("y", dist.Poisson(rate).to_event(2), obs=y)


def gamma(y: jax.Array) -> None:
    n, d = y.shape
    signal = latent("z", dist.Normal(), n, FACTORS) @ latent("w", dist.Normal(0, 0.5), FACTORS, d)
    shape = latent("shape", dist.LogNormal(), d)
    rate = shape * jnp.exp(-(latent("level", dist.Normal(0, 3), d) + signal))
    numpyro.sample("y", dist.Gamma(shape, rate).to_event(2), obs=y)


def ard(y: jax.Array, factors: int = FACTORS) -> None:
    n, d = y.shape
    scale = latent("scale", dist.HalfCauchy(1.0), factors)
    signal = latent("z", dist.Normal(), n, factors) @ latent("w", dist.Normal(0, scale[:, None]), factors, d)
    numpyro.sample("y", dist.Normal(signal, latent("noise", dist.LogNormal(), d)).to_event(2), obs=y)


def grouped(y: jax.Array, group: jax.Array) -> None:
    (n, d), batch = y.shape, group[:, 0].astype(int)
    scale = latent("scale", dist.LogNormal(), BATCHES, FACTORS)
    signal = latent("z", dist.Normal(0, scale[batch]), n, FACTORS) @ latent("w", dist.Normal(), FACTORS, d)
    level = latent("level", dist.Normal(0, 3), BATCHES, d)
    noise = latent("noise", dist.LogNormal(), BATCHES, d)
    numpyro.sample("y", dist.Normal(level[batch] + signal, noise[batch]).to_event(2), obs=y)


def twin(name: str, factors: int | None) -> Callable[..., None]:
    model = globals()[name]
    return partial(model, factors=factors) if factors else model


def on_device(inputs: dict[str, np.ndarray]) -> Arrays:
    arrays = {name: jnp.asarray(np.nan_to_num(values), "float32") for name, values in inputs.items()}
    missing = np.isnan(inputs["y"])
    return arrays | {"seen": jnp.asarray(~missing)} if missing.any() else arrays


def start(model: Callable[..., None], arrays: Arrays) -> tuple[SVI, object]:
    guide = AutoNormal(model, init_loc_fn=init_to_uniform(radius=0.1))
    svi = SVI(model, guide, numpyro.optim.Adam(0.01), Trace_ELBO())
    return svi, svi.init(jax.random.key(0), **arrays)


def elbo_draws(model: Callable[..., None], arrays: Arrays, guides: Guides, draws: int) -> np.ndarray:
    """Estimates of the ELBO at famc's posterior, which holds the loadings the other way round."""
    svi, state = start(model, arrays)
    parameters = svi.get_params(state)
    for name, (location, log_scale) in guides.items():
        shape = parameters[f"{name}_auto_loc"].shape
        for key, values in (("loc", location), ("scale", np.exp(log_scale))):
            parameters[f"{name}_auto_{key}"] = jnp.reshape(
                values.T if name in ("w", "local") else values, shape
            )
    keys = jax.random.split(jax.random.key(0), draws)
    return -np.asarray(
        jax.lax.map(lambda key: Trace_ELBO().loss(key, parameters, model, svi.guide, **arrays), keys)
    )
