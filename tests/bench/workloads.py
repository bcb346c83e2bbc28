"""Seeded inputs for the benchmark, and the scores that they are judged by."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

DATA = Path(__file__).resolve().parents[3] / "shared/data"
MODELS = Path(__file__).resolve().parent / "models"
Tables = dict[str, pd.DataFrame]


def labelled(values: np.ndarray, row: str, column: str) -> pd.DataFrame:
    rows, columns = values.shape
    return pd.DataFrame(values, [f"{row}{i}" for i in range(rows)], [f"{column}{j}" for j in range(columns)])


def save(table: pd.DataFrame, path: Path) -> Path:
    """Writes TSV or h5ad, by the ending. An h5ad of mostly zeros is stored sparse, as scanpy would."""
    if path.suffix == ".tsv":
        table.to_csv(path, sep="\t", na_rep="NA")
        return path
    import anndata  # which a GPU machine need not have

    values = table.to_numpy("float32")
    stored = sparse.csr_matrix(values) if (values == 0).mean() > 0.6 else values
    obs, var = (pd.DataFrame(index=labels) for labels in table.axes)
    anndata.AnnData(stored, obs=obs, var=var).write_h5ad(path)
    return path


def saved(tables: Tables, folder: Path, ending: str = "h5ad") -> dict[str, Path | str]:
    """What to give to --data. A table of one column is a label column."""
    return {
        name: f"{save(table, folder / f'{name}.tsv')}:{name}"
        if table.shape[1] == 1
        else save(table, folder / f"{name}.{ending}")
        for name, table in tables.items()
    }


@dataclass
class Synthetic:
    views: Tables
    z: np.ndarray
    support: np.ndarray  # features of all views x factors


def cellij_synthetic(features: int, seed: int, samples: int = 200, factors: int = 10) -> Synthetic:
    """The Cellij paper's benchmark (its Appendix D): three views with 5 to 15% of loadings active."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(samples, factors))
    views, supports = {}, []
    for view in "abc":
        w = rng.normal(size=(features, factors))
        active = (rng.random(w.shape) < rng.uniform(0.05, 0.15, factors)) & (abs(w) >= 0.1)
        w = np.where(active, w, rng.normal(0, 0.01, w.shape))
        noise = rng.normal(size=(samples, features)) / np.sqrt(rng.gamma(10, 1, features))
        views[view] = labelled(z @ w.T + noise, "s", view)
        supports.append(active)
    return Synthetic(views, z, np.vstack(supports))


def recovery(truth: Synthetic, z: np.ndarray, w: np.ndarray) -> tuple[float, float]:
    """Mean correlation of the matched factors, and F1 of their support at the best threshold."""
    k = truth.z.shape[1]
    strength = z.std(0) * np.linalg.norm(w, axis=0)
    active = strength > 1e-3 * strength.max()  # what is left of a switched-off factor may match anything
    correlation = np.zeros((k, z.shape[1]))
    correlation[:, active] = abs(np.corrcoef(truth.z.T, z[:, active].T)[:k, k:])
    true, fitted = linear_sum_assignment(-correlation)
    ranking = np.argsort(-abs(w[:, fitted] * z[:, fitted].std(0)), axis=None)
    hits = np.cumsum(truth.support[:, true].ravel()[ranking])
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + truth.support.sum())
    return correlation[true, fitted].mean(), f1.max()


def cll_holdout(fraction: float, seed: int) -> tuple[Tables, pd.DataFrame]:
    """Patients x features for both views, some drug responses hidden; and those responses alone."""
    drugs, mutations = (pd.read_csv(DATA / f"cll/{v}.csv.gz", index_col=0).T for v in ("drugs", "mutations"))
    hidden = np.random.default_rng(seed).random(drugs.shape) < fraction
    return {"drugs": drugs.mask(hidden), "mutations": mutations}, drugs.where(hidden)


def gaussian(samples: int, features: int, seed: int, missing: float = 0.0) -> Tables:
    y = pd.concat(cellij_synthetic(features // 3, seed, samples).views.values(), axis=1)
    return {"y": y.mask(np.random.default_rng([seed, 1]).random(y.shape) < missing)}


def low_rank(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(rows, 10)) @ rng.normal(0, 0.2, (10, columns))


def counts(cells: int, genes: int, seed: int) -> Tables:
    """Overdispersed counts, about 11% of them non-zero, with uneven genes."""
    rng = np.random.default_rng(seed)
    mean = np.exp(low_rank(cells, genes, rng) + rng.normal(-3.1, 1.5, genes))
    return {"y": labelled(rng.poisson(rng.gamma(2, mean / 2)).astype("float32"), "c", "g")}


def binary(samples: int, features: int, seed: int) -> Tables:
    rng = np.random.default_rng(seed)
    odds = 2 * low_rank(samples, features, rng) + rng.logistic(size=(samples, features))
    return {"y": labelled((odds > 0).astype("float32"), "s", "f")}


def network(cells: int, genes: int, seed: int, tfs: int, dense: bool) -> Tables:
    rng = np.random.default_rng([seed, 1])
    if dense:
        y = labelled(low_rank(cells, genes, rng) + rng.normal(size=(cells, genes)), "c", "g")
    else:
        y = counts(cells, genes, seed)["y"]
    return {"y": y, "network": labelled((rng.random((genes, tfs)) < 0.008).astype("float32"), "g", "tf")}


def real(samples: int, features: int, seed: int, heavy_tails: bool = False) -> Tables:
    rng = np.random.default_rng(seed)
    shape = (samples, features)
    noise = rng.standard_t(4, shape) if heavy_tails else rng.normal(size=shape)
    return {"y": labelled(low_rank(samples, features, rng) + 0.5 * noise, "s", "f")}


def positive(samples: int, features: int, seed: int) -> Tables:
    rng = np.random.default_rng(seed)
    return {"y": labelled(rng.gamma(3, np.exp(low_rank(samples, features, rng)) / 3), "s", "f")}


def grouped(samples: int, features: int, seed: int) -> Tables:
    """Eight interleaved batches, numbered in order of first appearance."""
    y = real(samples, features, seed)["y"]
    group = np.arange(samples) % 8
    y += np.random.default_rng([seed, 1]).normal(size=(8, features))[group]
    return {"y": y, "group": pd.DataFrame({"group": group}, y.index)}


@dataclass(frozen=True)
class Workload:
    model: str  # in models/, and in twins.py
    make: Callable[[int, int, int], Tables]
    rows: int
    columns: int
    steps: int  # to time
    factors: int | None = None  # in place of the model's own number

    @property
    def path(self) -> Path:
        return MODELS / f"{self.model}.fam"

    @property
    def settings(self) -> list[str]:
        return ["--set", f"factor={self.factors}"] if self.factors else []

    def tables(self, seed: int) -> Tables:
        return self.make(self.rows, self.columns, seed)


MAIN = {
    "horseshoe_small": Workload("horseshoe", gaussian, 200, 150, 4000),
    "horseshoe": Workload("horseshoe", gaussian, 200, 3000, 1000),
    "horseshoe_wide": Workload("horseshoe", gaussian, 200, 30000, 200),
    "horseshoe_missing": Workload("horseshoe", partial(gaussian, missing=0.3), 200, 3000, 1000),
    "network_dense": Workload("network", partial(network, tfs=239, dense=True), 266, 4218, 100),
    "network_sparse": Workload("network", partial(network, tfs=220, dense=False), 6118, 6763, 30),
    "counts": Workload("counts", counts, 10000, 2000, 50),
    "binary": Workload("binary", binary, 2000, 2000, 200),
}

FURTHER = {
    "student": Workload("student", partial(real, heavy_tails=True), 2000, 2000, 200),
    "poisson": Workload("poisson", counts, 5000, 2000, 100),
    "gamma": Workload("gamma", positive, 2000, 2000, 200),
    "one_factor": Workload("ard", real, 2000, 2000, 300, factors=1),
    "many_factors": Workload("ard", real, 2000, 2000, 60, factors=500),
    "tall": Workload("ard", real, 100000, 50, 100),
    "wide": Workload("ard", real, 50, 100000, 100),
    "grouped": Workload("grouped", grouped, 2000, 2000, 200),
}


def neighbour_accuracy(points: np.ndarray, labels: np.ndarray) -> float:
    """How often the commonest label among a point's 15 nearest neighbours is its own."""
    codes = pd.factorize(labels)[0]
    points, codes = points[codes >= 0], codes[codes >= 0]
    neighbours = codes[KDTree(points).query(points, 16)[1][:, 1:]]
    return float(np.mean([np.bincount(near).argmax() for near in neighbours] == codes))
