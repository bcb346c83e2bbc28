"""The Gaussian models as an expert would write them in JAX: exact expectations, and Gram forms.

What has no closed form is drawn: the half-Cauchy terms, and the logit-normal `edge` and `depth`.
Each function is the ELBO. A guide is the location and the log scale of a Normal.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

Guide = tuple[Array, Array]
Guides = dict[str, Guide]
Data = dict[str, Array]
Elbo = Callable[[Guides, Data, Array, bool], Array]

FACTORS = 20
HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def variance(guide: Guide) -> Array:
    return jnp.exp(2 * guide[1])


def draw(guide: Guide, key: Array) -> Array:
    return guide[0] + jnp.exp(guide[1]) * jax.random.normal(key, guide[0].shape)


def log_normal_moment(guide: Guide, power: float) -> Array:
    return jnp.exp(power * guide[0] + 0.5 * power**2 * variance(guide))


def entropy(guides: Guides) -> Array:
    return jnp.stack([jnp.sum(log_scale + HALF_LOG_TAU + 0.5) for _, log_scale in guides.values()]).sum()


def normal_prior(guide: Guide, location: Array | float, scale: float) -> Array:
    return -jnp.sum(
        ((guide[0] - location) ** 2 + variance(guide)) / (2 * scale**2) + math.log(scale) + HALF_LOG_TAU
    )


def half_cauchy_prior(guide: Guide, scale: float, key: Array) -> Array:
    tail = jax.nn.softplus(2 * (draw(guide, key) - math.log(scale)))
    return jnp.sum(math.log(2 / (math.pi * scale)) + guide[0] - tail)


def squared_error(data: Data, u: Array, u_variance: Array, v: Array, v_variance: Array, gram: bool) -> Array:
    """The expectation of (y - u v')^2, summed over the rows that each column has."""
    if "seen" in data:
        seen_u, seen_variance = jnp.split(data["seen_by_column"] @ jnp.hstack([u**2, u_variance]), 2, axis=1)
    else:
        seen_u, seen_variance = jnp.sum(u**2, 0), jnp.sum(u_variance, 0)
    spread = jnp.sum(seen_u * v_variance + seen_variance * (v**2 + v_variance), 1)
    if gram:
        return spread + data["squares"] + jnp.sum(v * (v @ (u.T @ u) - 2 * data["by_column"] @ u), 1)
    residual = data["by_column"] - v @ u.T
    return spread + jnp.sum(residual**2 * data.get("seen_by_column", 1), 1)


def horseshoe(guides: Guides, data: Data, key: Array, gram: bool) -> Array:
    z, w, local, overall, noise = (guides[name] for name in ("z", "w", "local", "global", "variance"))
    keys = jax.random.split(key)
    precision = log_normal_moment(noise, -1)
    error = squared_error(data, z[0], variance(z), w[0], variance(w), gram)
    likelihood = -jnp.sum(0.5 * precision * error + data["counts"] * (0.5 * noise[0] + HALF_LOG_TAU))
    shrinkage = log_normal_moment(overall, -2) * log_normal_moment(local, -2)
    weights = -jnp.sum(0.5 * (w[0] ** 2 + variance(w)) * shrinkage + overall[0] + local[0] + HALF_LOG_TAU)
    scales = half_cauchy_prior(overall, 0.1, keys[0]) + half_cauchy_prior(local, 1, keys[1])
    return (
        likelihood
        + weights
        + scales
        + normal_prior(z, 0, 1)
        - jnp.sum(noise[0] + precision)
        + entropy(guides)
    )


def network(guides: Guides, data: Data, key: Array, gram: bool) -> Array:
    edge, effect, activity, depth, noise = (
        guides[n] for n in ("edge", "effect", "activity", "depth", "noise")
    )
    keys = jax.random.split(key)
    gate = jax.nn.sigmoid(draw(edge, keys[0]))
    u = jax.nn.sigmoid(draw(depth, keys[1]))[:, None] * log_normal_moment(activity, 1)
    u_variance = u**2 * jnp.expm1(variance(activity))
    error = squared_error(data, u, u_variance, gate * effect[0], gate**2 * variance(effect), gram)
    likelihood = -0.5 * log_normal_moment(noise, -2) * error.sum() - data["counts"].sum() * (
        noise[0] + HALF_LOG_TAU
    )
    priors = normal_prior(edge, data["known"], 2) + normal_prior(effect, 0, 1) + normal_prior(activity, 0, 2)
    return likelihood + priors + normal_prior(depth, 0, 3) + normal_prior(noise, 0, 1) + entropy(guides)


MODELS: dict[str, Elbo] = {"horseshoe": horseshoe, "network": network}


def prepare(arrays: Data) -> Data:
    """Adds the terms of the data alone, so that no step computes them."""
    y = arrays["y"]
    seen = arrays.get("seen", jnp.ones_like(y)).astype(y.dtype)
    data = arrays | {"by_column": y.T, "squares": jnp.sum(y**2, 0), "counts": seen.sum(0)}
    if "seen" in arrays:
        data["seen_by_column"] = seen.T
    if "network" in arrays:
        data["known"] = jax.scipy.special.logit(jnp.clip(arrays["network"], 0.005, 0.995))
    return data


def forms(data: Data) -> list[bool]:
    """The values of `gram` that apply: missing entries leave no Gram form."""
    return [False] if "seen" in data else [False, True]


def first_guides(model: str, data: Data) -> Guides:
    n, d = data["y"].shape
    k = data["network"].shape[1] if model == "network" else FACTORS
    shapes: dict[str, dict[str, tuple[int, ...]]] = {
        "horseshoe": {"z": (n, k), "w": (d, k), "local": (d, k), "global": (), "variance": (d,)},
        "network": {"edge": (d, k), "effect": (d, k), "activity": (n, k), "depth": (n,), "noise": ()},
    }
    return {
        name: (
            0.1 * jax.random.normal(jax.random.key(index), shape),
            jnp.full(shape, math.log(0.1), "float32"),
        )
        for index, (name, shape) in enumerate(shapes[model].items())
    }
