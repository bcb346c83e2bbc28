"""Measures fits of many cells, and on several ranks; docs/performance.md has the results.

python tests/bench/scale.py cells | ranks
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from driver import Bindings, Fit, run
from networks import score, split
from scipy import sparse

GENES = pd.Index([f"g{i}" for i in range(2000)])
DENSITY = 0.05
JUDGED_CELLS = 10_000

Judge = Callable[[Fit], str]


def write_counts(effects: np.ndarray, cells: int, rng: np.random.Generator, path: Path) -> np.ndarray:
    """Poisson counts whose log rates add a gene's level, a cell's depth and its factors' effects.

    Returns the first cells' factors.
    """
    factors = rng.standard_normal((cells, effects.shape[1]), "float32")
    depths = 0.3 * rng.standard_normal((cells, 1), "float32")
    levels = rng.standard_normal(len(effects), "float32")

    def rates(first: int) -> np.ndarray:
        return np.exp(factors[first : first + 1000] @ effects.T + levels + depths[first : first + 1000])

    for _ in range(10):
        levels += np.log(DENSITY / -np.expm1(-rates(0)).mean())
    blocks = []
    for first in range(0, cells, 1000):
        # A count is not zero if its first event comes in time, and the time that is left gives the others.
        left = rates(first)
        left -= rng.standard_exponential(left.shape, "float32")
        block = sparse.csr_matrix(np.maximum(left, 0))
        block.data = (1 + rng.poisson(block.data)).astype("float32")
        blocks.append(block)
    anndata.AnnData(sparse.vstack(blocks), var=pd.DataFrame(index=GENES)).write_h5ad(path)
    return factors[:JUDGED_CELLS]


def canonical_correlations(a: np.ndarray, b: np.ndarray) -> str:
    first, second = (np.linalg.qr(one - one.mean(0))[0] for one in (a, b))
    values = np.linalg.svd(first.T @ second, compute_uv=False)
    return f"{values.mean():.3f} (least {values.min():.3f})"


def locations(fit: Fit, name: str) -> np.ndarray:
    with h5py.File(fit.out / "fit.h5") as file:
        return np.array(file["posterior"][name]["location"][:JUDGED_CELLS])


def plant_factors(cells: int, rng: np.random.Generator, folder: Path) -> tuple[Bindings, list[str], Judge]:
    loadings = 0.25 * rng.standard_normal((len(GENES), 20), "float32")
    factors = write_counts(loadings, cells, rng, folder / "counts.h5ad")

    def judge(fit: Fit) -> str:
        return (
            f"canonical correlations of the loadings {canonical_correlations(locations(fit, 'w'), loadings)}, "
            f"of the factors {canonical_correlations(locations(fit, 'z'), factors)}"
        )

    return {"counts": folder / "counts.h5ad"}, ["--set", "factor=20"], judge


def plant_network(cells: int, rng: np.random.Generator, folder: Path) -> tuple[Bindings, list[str], Judge]:
    edges = rng.random((len(GENES), 50)) < 0.04
    effects = edges * rng.choice([-1, 1, 1], edges.shape) * rng.uniform(0.3, 0.8, edges.shape)
    effects /= np.sqrt(np.maximum((effects**2).sum(1, keepdims=True), 1))
    split(pd.DataFrame(edges.astype(int), GENES, [f"tf{i}" for i in range(50)]), 0, folder)
    write_counts(effects.astype("float32"), cells, rng, folder / "counts.h5ad")

    def judge(fit: Fit) -> str:
        (folder / "scores.tsv").write_text(run("export", fit.out, "edge"))
        return f"held-out genes: {score(folder / 'scores.tsv', folder)}"

    return {"expression": folder / "counts.h5ad", "network": folder / "prior.tsv"}, [], judge


PLANTS = {"glm_pca": plant_factors, "grn": plant_network}


def describe(fit: Fit) -> str:
    parts = ", ".join(f"{name} {seconds:.1f}" for name, seconds in fit.summary["seconds"].items())
    return (
        f"{fit.summary['status']} at step {fit.summary['steps']}, ELBO {fit.summary['elbo']:.9g}, "
        f"{fit.wall:.1f} s ({parts}), {fit.memory / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to famc.")
    parser.add_argument("part", choices=["cells", "ranks"])
    parser.add_argument("--models", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--cells", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--data-seed", type=int, default=0)
    arguments, options = parser.parse_known_args()
    for model in arguments.models:
        for cells in arguments.cells:
            with tempfile.TemporaryDirectory() as folder:
                rng = np.random.default_rng(arguments.data_seed)
                data, settings, judge = PLANTS[model](cells, rng, Path(folder))
                if arguments.part == "cells":
                    fit = Fit(model, data, *settings, "--memory", "4G", *options)
                    print(f"{model}, {cells} cells: {describe(fit)}\n  {judge(fit)}", flush=True)
                    continue
                one, two = (Fit(model, data, *settings, "--threads", 1, *options, ranks=n) for n in (1, 2))
                print(
                    f"{model}, {cells} cells: two ranks are {one.wall / two.wall:.2f} times as fast as one, "
                    f"and {one.step / two.step:.2f} in a step, which exchanges "
                    f"{two.summary['bytes_exchanged_per_step']} bytes\n  {describe(one)}\n  {describe(two)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
