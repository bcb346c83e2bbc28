"""Drives the famc command. FAMC names the executable; the default is build/famc."""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

FAMC = os.environ.get("FAMC", str(Path(__file__).resolve().parents[2] / "build/famc"))
MPIRUN = ["mpirun", "--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
Bindings = Mapping[str, Path | str]

# A child inherits its parent's peak memory, so a small process stands between this one and famc.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)
"""


class FamcError(Exception):
    pass


def run(*arguments: object, measured: bool = False, ranks: int = 1) -> str:
    prefix = [sys.executable, "-S", "-c", MEASURE] if measured else []
    if ranks > 1:
        prefix += [*MPIRUN, "-n", str(ranks)]
    done = subprocess.run([*prefix, FAMC, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise FamcError(
            f"famc {arguments[0]} exited with {done.returncode}: {' '.join(done.stderr.split())[-400:]}"
        )
    return done.stdout


def bind(data: Bindings) -> list[str]:
    return [word for name, path in data.items() for word in ("--data", f"{name}={path}")]


def flops_per_step(model: str | Path, data: Bindings, *options: object) -> float:
    """The compiler's own count."""
    found = re.search(r"A step costs about ([\d,.e+-]+) MFLOP", run("explain", model, *bind(data), *options))
    if not found:
        raise FamcError("famc explain did not say what a step costs")
    return 1e6 * float(found[1].replace(",", ""))


class Fit:
    """One run of famc fit, with its whole time in seconds and its peak memory in bytes."""

    def __init__(self, model: str | Path, data: Bindings, *options: object, ranks: int = 1) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.out = Path(self._folder.name)
        measures = run("fit", model, *bind(data), "--out", self.out, *options, measured=True, ranks=ranks)
        self.wall, self.memory = map(float, measures.split())
        self.summary = json.loads((self.out / "summary.json").read_text())
        if self.summary["elbo"] is None:
            raise FamcError("the fit's ELBO is not finite")
        self.converged: bool = self.summary["status"] == "converged"
        self.step: float = self.summary["seconds"]["optimise"] / self.summary["steps"]

    def table(self, command: str, name: str, *options: str) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(run(command, self.out, name, *options)), sep="\t", index_col=0)

    def guides(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each latent's location and log scale."""
        with h5py.File(self.out / "fit.h5") as file:
            return {
                name: (guide["location"][()], guide["log_scale"][()])
                for name, guide in file["posterior"].items()
            }
