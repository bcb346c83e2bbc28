"""Times the peers. Each runs in a process of its own, which leaves no threads or memory behind."""

import contextlib
import io
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Inputs = dict[str, np.ndarray]
FACTORS = 20


def apart[**P, R](function: Callable[P, R], *arguments: P.args, **keywords: P.kwargs) -> R:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **keywords).result()


def peak_memory() -> float:
    return 1024 * float(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def seconds_per_step(step: Callable[[Any, Any], Any], state: object, data: object, steps: int) -> float:
    """The best of three runs of the compiled loop."""
    import jax

    loop = jax.jit(lambda state, data: jax.lax.scan(lambda state, _: step(state, data), state, length=steps))
    compiled = loop.lower(state, data).compile()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        _, losses = jax.block_until_ready(compiled(state, data))
        times.append(time.perf_counter() - start)
    if not np.isfinite(losses).all():
        raise FloatingPointError("the peer's ELBO is not finite")
    return min(times) / steps


def numpyro_step(model: str, factors: int | None, inputs: Inputs, steps: int) -> tuple[float, float]:
    """Seconds a step, and the peak memory."""
    import twins

    arrays = twins.on_device(inputs)
    svi, state = twins.start(twins.twin(model, factors), arrays)
    return seconds_per_step(
        lambda state, data: svi.update(state, **data), state, arrays, steps
    ), peak_memory()


def exact_step(model: str, inputs: Inputs, steps: int) -> tuple[float, str]:
    """Seconds a step in the faster form, and its name."""
    import exact
    import jax
    import numpyro
    import twins

    data = exact.prepare(twins.on_device(inputs))
    adam = numpyro.optim.Adam(0.01)

    def timed(gram: bool) -> float:
        def step(state: Any, data: exact.Data) -> Any:
            key, now = jax.random.split(state[1])
            gradient = jax.value_and_grad(lambda guides: -exact.MODELS[model](guides, data, now, gram))
            loss, gradients = gradient(adam.get_params(state[0]))
            return (adam.update(gradients, state[0]), key), loss

        return seconds_per_step(
            step, (adam.init(exact.first_guides(model, data)), jax.random.key(0)), data, steps
        )

    return min((timed(gram), "Gram" if gram else "residual") for gram in exact.forms(data))


def elbos(
    model: str, factors: int | None, inputs: Inputs, guides: dict[str, tuple[np.ndarray, np.ndarray]]
) -> dict[str, tuple[float, float]]:
    """Each peer's estimate of the ELBO at the given posterior, with its standard error."""
    import exact
    import jax
    import twins

    draws = 2000
    arrays = twins.on_device(inputs)
    samples = {"NumPyro": twins.elbo_draws(twins.twin(model, factors), arrays, guides, draws)}
    data = exact.prepare(arrays)
    keys = jax.random.split(jax.random.key(0), draws)
    on_device = jax.tree.map(jax.numpy.asarray, guides)
    for gram in exact.forms(data) if model in exact.MODELS else []:
        values = jax.vmap(exact.MODELS[model], (None, None, 0, None))(on_device, data, keys, gram)
        samples["JAX, Gram" if gram else "JAX"] = np.asarray(values)
    return {
        name: (float(v.mean(dtype=float)), float(v.std() / np.sqrt(draws))) for name, v in samples.items()
    }


def mofapy2_fit(views: dict[str, pd.DataFrame]) -> tuple[float, np.ndarray, np.ndarray]:
    """Seconds, factors and weights of one fit with its default, and fastest, stopping rule."""
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()):
        mofa = entry_point()
        mofa.set_data_options(use_float32=True)
        matrices = [[view.to_numpy(copy=True)] for view in views.values()]
        mofa.set_data_matrix(matrices, likelihoods=["gaussian"] * len(views))
        mofa.set_model_options(factors=FACTORS)
        mofa.set_train_options(convergence_mode="fast", seed=1, quiet=True)
        start = time.perf_counter()
        mofa.build()
        mofa.run()
    seconds = time.perf_counter() - start
    nodes = mofa.model.getNodes()
    return seconds, nodes["Z"].getExpectation(), np.vstack(nodes["W"].getExpectation())


def mofaflex_fit(views: dict[str, pd.DataFrame]) -> tuple[float, np.ndarray, np.ndarray]:
    """The same for horseshoe weights, with its own stopping rule and 50 times its default rate."""
    import anndata
    import mofaflex

    data = {"all": {name: anndata.AnnData(view.astype("float32")) for name, view in views.items()}}
    with contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        model = mofaflex.MOFAFLEX(
            data,
            mofaflex.DataOptions(plot_data_overview=False),
            mofaflex.ModelOptions(n_factors=FACTORS, weight_prior="Horseshoe", likelihoods="Normal"),
            mofaflex.TrainingOptions(device="cpu", lr=0.05, seed=1, save_path=False),
        )
    seconds = time.perf_counter() - start
    z, weights = model.get_factors()["all"].loc[next(iter(views.values())).index], model.get_weights()
    return seconds, z.to_numpy(), np.vstack([weights[name][view.columns].T for name, view in views.items()])
