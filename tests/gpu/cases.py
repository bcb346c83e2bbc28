"""Small fits that reach every schedule's edges, and the comparison of two devices on them."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import workloads
from workloads import Tables

# Adam's running mean is a sum of the gradients, and at this rate every step sees nearly the same point.
GRADIENTS = ("--steps", "2", "--rate", "1e-6")
SHORT_FIT = ("--steps", "12")


@dataclass(frozen=True)
class Case:
    model: str  # one of the benchmark's, or a built-in one
    make: Callable[[], Tables]
    settings: tuple[str, ...] = ()
    # A process's variance at an inducing point is what is left of 1 - 1, so rounding shows in its gradient.
    is_process: bool = False

    def tolerances(self, options: tuple[str, ...]) -> tuple[float, float]:
        """The most that each of the two `differences` may be. Rounding grows as a fit goes on."""
        slack = (1 if options[:4] == GRADIENTS else 10) * (20 if self.is_process else 1)
        return 3e-5 * slack, 1e-3 * slack

    def arguments(self, folder: Path) -> list[str]:
        """Writes the data, and returns what follows `famc fit`."""
        path = workloads.MODELS / f"{self.model}.fam"
        words = [str(path) if path.exists() else self.model]
        for name, source in workloads.saved(self.make(), folder, "tsv").items():
            words += ["--data", f"{name}={source}"]
        return words + [word for setting in self.settings for word in ("--set", setting)]


def ragged_counts(cells: int, genes: int) -> Tables:
    """Sparse, with empty rows and columns, and a full one of each."""
    y = workloads.counts(cells, genes, 0)["y"]
    y.iloc[3], y.iloc[:, 5] = y.iloc[3] + 1, y.iloc[:, 5] + 1
    y.iloc[[0, 17, -1]], y.iloc[:, [0, 16, -1]] = 0, 0
    return {"y": y}


def network(name: str) -> Tables:
    known = np.random.default_rng(0).random((150, 33)) < 0.05
    return {name: ragged_counts(100, 150)["y"], "network": workloads.labelled(1.0 * known, "g", "tf")}


def views() -> Tables:
    """Each lacks some samples, and one has holes as well."""
    real = workloads.gaussian(70, 33, 0, missing=0.2)["y"]
    return {"real": real.iloc[:-5], "binary": workloads.binary(70, 31, 0)["y"].iloc[3:]}


def described(
    data: str, real: str | None = None, label: str | None = None, sets: str | None = None
) -> Tables:
    """Counts, with two real numbers and a label for each row and sets of columns, under the names given."""
    rng = np.random.default_rng(0)
    y = ragged_counts(70, 33)["y"]
    tables = {
        data: y,
        real: pd.DataFrame(rng.normal(size=(70, 2)), y.index, ["across", "up"]),
        label: pd.DataFrame({label: rng.choice(["a", "b", "c"], 70)}, y.index),
        sets: workloads.labelled(1.0 * (rng.random((5, 33)) < 0.3), "set", "g"),
    }
    return {name: table for name, table in tables.items() if name}


def three_way() -> Tables:
    y = workloads.real(17, 33, 0)["y"].rename_axis(index="sample", columns="gene").stack()
    long = pd.concat({"first": y, "second": -2 * y}, names=["context"]).rename("y")
    return {"y": long.reset_index(["gene", "context"])}


def contrasted() -> Tables:
    y = workloads.real(70, 33, 0)["y"]
    return {"y": y, "case": pd.DataFrame({"case": np.arange(70) % 2}, y.index)}


def walked() -> Tables:
    tables = workloads.grouped(70, 33, 0)
    return tables | {"time": pd.DataFrame({"time": np.arange(70) * 29 % 70}, tables["y"].index)}


AS_GAUSSIAN = "rna.y.kind=continuous"
CASES = {
    "one_sample": Case("ard", lambda: workloads.real(1, 33, 0), ("factor=1",)),
    "one_tile": Case("horseshoe", lambda: workloads.real(31, 33, 0), ("factor=31",)),
    "many_factors": Case("ard", lambda: workloads.real(103, 131, 0), ("factor=67",)),
    "many_tiles": Case("poisson", lambda: workloads.counts(33001, 4, 3), ("factor=1",)),
    "two_axes": Case("counts", lambda: ragged_counts(2051, 101), ("factor=3",)),
    "missing": Case("horseshoe", lambda: workloads.gaussian(101, 135, 0, missing=0.3)),
    "counts": Case("counts", lambda: ragged_counts(150, 101), ("factor=7",)),
    "poisson": Case("poisson", lambda: ragged_counts(45, 150), ("factor=33",)),
    "network": Case("network", lambda: network("y")),
    "grouped": Case("grouped", lambda: workloads.grouped(70, 33, 0), ("factor=3",)),
    "binary": Case("binary", lambda: workloads.binary(131, 97, 0)),
    "student": Case("student", lambda: workloads.real(33, 100, 0, heavy_tails=True)),
    "gamma": Case("gamma", lambda: workloads.positive(100, 31, 0)),
    "cellij": Case("cellij", views, ("binary.likelihood=Binary",)),
    "mofa": Case("mofa", views, ("binary.likelihood=Binary",)),
    "pmf_grn": Case("pmf_grn", lambda: network("expression")),
    "grn": Case("grn", lambda: network("expression")),
    "fishfactor": Case("fishfactor", lambda: described("counts", "position", "owner"), ("inducing=9",), True),
    "fsclvm": Case(
        "fsclvm", lambda: described("expression", "covariates", sets="sets"), ("expression.kind=continuous",)
    ),
    "glm_pca": Case("glm_pca", lambda: described("counts", "covariates")),
    "mefisto": Case(
        "mefisto",
        lambda: described("rna", "covariates", "group"),
        ("factor=2", "inducing=9", AS_GAUSSIAN),
        True,
    ),
    "mofa_plus": Case("mofa_plus", lambda: described("rna", "covariates", "group"), (AS_GAUSSIAN,)),
    "muvi": Case("muvi", lambda: described("rna", sets="rna.sets"), (AS_GAUSSIAN,)),
    "nsf": Case("nsf", lambda: described("counts", "position"), ("factor=2", "inducing=36"), True),
    "ojsnmf": Case("ojsnmf", lambda: described("rna")),
    "topics": Case("topics", lambda: described("counts"), ("topic=3",)),
    "hpf": Case("hpf", lambda: described("counts"), ("factor=3",)),
    "tensor": Case("tensor", three_way, ("factor=2",)),
    "contrastive": Case("contrastive", contrasted, ("factor=2", "salient=2")),
    "walks": Case("walks", walked),
    "zifa": Case("zifa", lambda: described("expression")),
    "zinb_wave": Case("zinb_wave", lambda: described("counts", "covariates")),
}
# Where a gradient starts at zero, the optimiser follows the sign of its rounding error. These have none.
STEADY = ("missing", "counts", "poisson", "network", "grouped", "binary", "mofa", "zinb_wave")


def arrays(fit: Path) -> dict[str, np.ndarray]:
    """The posterior before its factors were sorted, and the optimiser's state."""
    found = {}
    with h5py.File(fit / "fit.h5") as file:
        for group in (
            "optimiser/arrays",
            "optimiser/posterior" if "optimiser/posterior" in file else "posterior",
        ):
            names: list[str] = []
            file[group].visit(names.append)
            for name in names:
                if isinstance(file[group][name], h5py.Dataset):
                    found[name] = np.asarray(file[group][name], float)
    return found


def differences(cpu: Path, gpu: Path) -> tuple[float, float]:
    """Of the ELBO, and of the array that differs most, each relative to its size. Arrays get 1 added to their
    size, because some gradients are zero but for rounding."""
    first, second = (json.loads((fit / "summary.json").read_text()) for fit in (cpu, gpu))
    if (first["device"], second["device"]) != ("cpu", "cuda"):
        raise ValueError(f"the fits ran on {first['device']} and {second['device']}")
    wanted, found = arrays(cpu), arrays(gpu)
    errors = [
        np.linalg.norm(found[name] - values) / (np.linalg.norm(values) + 1) for name, values in wanted.items()
    ]
    return abs(second["elbo"] / first["elbo"] - 1), float(np.max(errors))
