"""A step of each prior, likelihood and model of docs/gallery.md beside NumPyro's, on a small and a large input."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import workloads
from driver import Bindings, Fit
from trial import Result, Trial

FACTORS = 10
# Rows, columns and the steps to time.
SIZES = ((200, 150, 1500), (2000, 2000, 60))
CONTEXTS = 5

GRAPH = """axis sample, feature
axis other = feature
axis factor = 1
data y[sample, feature]
data links[feature, other] default 0
latent z[sample, factor] ~ Normal(0, 1)
latent w[feature, factor] ~ GraphSmooth(feature, other, links)
observe y ~ Gaussian(y, sum(factor, z * w), sample, feature)
"""


@dataclass(frozen=True)
class Entry:
    setting: str = ""
    make: Callable[[int, int, int], workloads.Tables] = workloads.real
    change: Callable[[pd.DataFrame], pd.DataFrame] = lambda y: y
    model: str = "cellij"


def graded(y: pd.DataFrame) -> pd.DataFrame:
    return (2 + y).round().clip(0, 4)


ENTRIES = {
    "multiplicative_gamma": Entry("weights=MultiplicativeGamma(factor)"),
    "cumulative_shrinkage": Entry("weights=CumulativeShrinkage(factor)"),
    "dirichlet_laplace": Entry("weights=DirichletLaplace()"),
    "r2d2": Entry("weights=R2D2(factor)"),
    "three_parameter_beta": Entry("weights=ThreeParameterBeta(factor)"),
    "adaptive_mixture": Entry("weights=AdaptiveMixture(factor)"),
    "point_exponential": Entry("weights=PointExponential(factor)"),
    "graph_smooth": Entry(model="graph"),
    "autoregressive": Entry("factors=Autoregressive(sample)"),
    "correlated": Entry("factors=Correlated(factor)"),
    "clustered": Entry("factors=Clustered(factor)"),
    "multinomial": Entry("likelihood=MultinomialCounts", workloads.counts),
    "beta_binomial": Entry("likelihood=LooseProportions(trials = 4)", change=graded),
    "ordinal": Entry("likelihood=Ordinal", change=graded),
    "censored": Entry("likelihood=CensoredIntensities", change=lambda y: np.exp(y) * (y > -1)),
    "survival": Entry("likelihood=Survival", change=lambda y: np.exp(y) * np.where(y < 0.5, 1, -1)),
    "topics": Entry(make=workloads.counts, model="topics"),
    "hpf": Entry(make=workloads.counts, model="hpf"),
    "tensor": Entry(model="tensor"),
    "contrastive": Entry(model="contrastive"),
}


def prepare(entry: Entry, y: pd.DataFrame, folder: Path) -> tuple[str | Path, Bindings]:
    """The model and its data. The twins make the same graph, cases and contexts."""
    if entry.model == "tensor":
        gene, context = np.divmod(np.tile(np.arange(y.shape[1]), len(y)), CONTEXTS)
        long = {
            "sample": y.index.repeat(y.shape[1]),
            "gene": gene,
            "context": context,
            "y": y.to_numpy("float32").ravel(),
        }
        pd.DataFrame(long).to_csv(folder / "y.tsv", sep="\t", index=False)
        return entry.model, {"y": folder / "y.tsv"}
    tables = {{"cellij": "v", "topics": "counts", "hpf": "counts"}.get(entry.model, "y"): y}
    if entry.model == "contrastive":
        tables["case"] = pd.DataFrame({"case": np.arange(len(y)) % 2}, y.index)
    if entry.model != "graph":
        return entry.model, workloads.saved(tables, folder)
    ring = sum(np.roll(np.eye(y.shape[1]), step, 1) for step in (-2, -1, 1, 2))
    (folder / "graph.fam").write_text(GRAPH)
    return folder / "graph.fam", workloads.saved(
        tables | {"links": pd.DataFrame(ring, y.columns, y.columns)}, folder
    )


def numpyro_steps(name: str, runs: list[tuple[np.ndarray, int]]) -> list[float]:
    """In this process, so that all entries share the many small programs that NumPyro compiles to start."""
    import gallery_twins
    import twins

    def timed(y: np.ndarray, steps: int) -> float:
        arrays = twins.on_device({"y": y})
        svi, state = twins.start(getattr(gallery_twins, name), arrays)
        return peers.seconds_per_step(lambda state, data: svi.update(state, **data), state, arrays, steps)

    return [timed(y, steps) for y, steps in runs]


def against_numpyro(name: str, least: float, trial: Trial) -> Result:
    entry = ENTRIES[name]
    settings = [f"{'topic' if name == 'topics' else 'factor'}={FACTORS}"]
    settings += ["weights=Normal(0, 1)", entry.setting] if entry.model == "cellij" else []
    words = [word for setting in settings for word in ("--set", setting)]
    ours, runs = [], []
    for rows, columns, steps in ((70, 90, 60),) if trial.small else SIZES:
        y = entry.change(entry.make(rows, columns, trial.seed)["y"])
        model, data = prepare(entry, y, trial.folder)
        ours.append(min(Fit(model, data, "--steps", steps, *words).step for _ in range(2)))
        runs.append((y.to_numpy("float32"), max(3, steps // 15)))
    pairs = list(zip(ours, numpyro_steps(name, runs), strict=True))
    ratio = min(theirs / own for own, theirs in pairs)
    figures = "; ".join(
        f"{own * 1e3:.3f} ms a step, NumPyro {theirs * 1e3:.3f}: {theirs / own:.1f}x" for own, theirs in pairs
    )
    return Result(ratio >= least, f"{figures} (at least {least}x)", ratio)
