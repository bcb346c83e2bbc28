"""All that needs a GPU, as one table: agreement with the CPU, compute-sanitizer, and speed beside NumPyro.

It needs Python 3.12 with NumPyro, pandas and h5py, and exits with 1 if a row fails or falls short.
"""

import argparse
import json
import math
import os
import shutil
import site
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import h5py
import numpy as np
import pandas as pd
import peers
from cases import CASES, GRADIENTS, SHORT_FIT, STEADY, differences
from workloads import MAIN, Workload

WORKLOADS = MAIN | {"yeast": replace(MAIN["network_sparse"], rows=38225)}
SANITISED = ("missing", "counts", "poisson", "network")
LEAST_RATIO, LEAST_MEAN = 3, 5
# No row starts later than this, so that the whole takes under 8 minutes.
LAST_START = 400


class SkipError(Exception):
    pass


class FamcError(Exception):
    pass


@dataclass
class Row:
    verdict: str
    detail: str
    ratio: float | None = None


def verdict(holds: bool) -> str:
    return "holds" if holds else "FAILED"


def environment() -> dict[str, str]:
    """With the folders where JAX's wheels and the CUDA toolkit keep NVRTC."""
    roots = [Path(folder, "nvidia") for folder in site.getsitepackages()] + [Path("/usr/local/cuda")]
    folders = [str(path.parent) for root in roots for path in root.glob("**/libnvrtc.so.1[23]")]
    paths = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")]), *folders]
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(paths)}


def save_loom(table: pd.DataFrame, path: Path) -> Path:
    with h5py.File(path, "w") as file:
        file["matrix"] = table.to_numpy("float32").T
        file["col_attrs/CellID"] = np.array(table.index, "S")
        file["row_attrs/Gene"] = np.array(table.columns, "S")
    return path


def jax_platform() -> str:
    import jax

    return jax.default_backend()


class Checks:
    def __init__(self, famc: Path, small: bool) -> None:
        self.famc, self.small = famc, small
        self.environment = environment()
        self.started = time.monotonic()
        self.no_gpu = False

    def fit(self, out: Path, *arguments: object, through: tuple[str, ...] = ()) -> str:
        command = [*through, str(self.famc), "fit", *map(str, arguments), "--out", str(out)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=240)
        if done.returncode:
            raise FamcError(" ".join((done.stderr + done.stdout).split())[-400:])
        return done.stderr

    def row(self, check: Callable[[Path], Row]) -> Row:
        if time.monotonic() - self.started > LAST_START:
            return Row("FAILED", "not reached in time")
        with tempfile.TemporaryDirectory() as folder:
            try:
                return check(Path(folder))
            except SkipError as reason:
                return Row("skipped", str(reason))
            except Exception as error:  # the other rows are still wanted
                return Row("FAILED", f"{type(error).__name__}: {error}")

    def require_gpu(self) -> None:
        if self.no_gpu:
            raise SkipError("no GPU")

    def gpu(self, folder: Path) -> Row:
        try:
            said = self.fit(
                folder / "fit", *CASES["one_sample"].arguments(folder), *GRADIENTS, "--device", "cuda"
            )
        except FamcError as error:
            self.no_gpu = "driver could not be loaded" in str(error) or "(CUDA error 100)" in str(error)
            if self.no_gpu:
                raise SkipError(str(error)) from error
            raise
        return Row("holds", next(line for line in said.splitlines() if "GPU" in line).split(". ")[0])

    def agreement(self, case: str, folder: Path) -> Row:
        arguments = [*CASES[case].arguments(folder), "--threads", 2]
        kinds = {"gradients": GRADIENTS} | ({"short fit": SHORT_FIT} if case in STEADY else {})
        for kind, options in kinds.items():
            self.fit(folder / kind / "cpu", *arguments, *options, "--device", "cpu")
        if self.no_gpu:
            raise SkipError("no GPU; it ran on the CPU")
        holds, details = True, []
        for kind, options in kinds.items():
            self.fit(folder / kind / "cuda", *arguments, *options, "--device", "cuda")
            errors = differences(folder / kind / "cpu", folder / kind / "cuda")
            holds &= all(
                error < most for error, most in zip(errors, CASES[case].tolerances(options), strict=True)
            )
            details.append(f"{kind}: ELBO {errors[0]:.0e}, arrays {errors[1]:.0e}")
        return Row(verdict(holds), "; ".join(details))

    def sanitiser(self, tool: str, case: str, folder: Path) -> Row:
        self.require_gpu()
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not program:
            raise SkipError("compute-sanitizer is not installed")
        through = (program, "--tool", tool, "--error-exitcode", "9")
        self.fit(
            folder / "fit", *CASES[case].arguments(folder), "--steps", 1, "--device", "cuda", through=through
        )
        return Row("holds", "no errors")

    def speed(self, workload: Workload, folder: Path) -> Row:
        self.require_gpu()
        if self.small:
            workload = replace(workload, rows=70, columns=90, steps=1)
        elif peers.apart(jax_platform) != "gpu":
            raise SkipError("this JAX does not use the GPU")
        tables = workload.tables(0)
        data = [
            f"--data={name}={save_loom(table, folder / f'{name}.loom')}" for name, table in tables.items()
        ]
        steps = 3 * workload.steps
        self.fit(folder / "fit", workload.path, *data, "--steps", steps, "--device", "cuda")
        seconds = json.loads((folder / "fit/summary.json").read_text())["seconds"]
        ours = seconds["optimise"] / steps
        arrays = {name: table.to_numpy("float32") for name, table in tables.items()}
        theirs, _ = peers.apart(peers.numpyro_step, workload.model, None, arrays, workload.steps)
        figures = (
            f"{ours * 1e3:.3f} ms a step, NumPyro {theirs * 1e3:.3f}; {seconds['compile']:.1f} s to compile"
        )
        return ratio_row(theirs / ours, LEAST_RATIO, figures)


def ratio_row(ratio: float, least: float, figures: str) -> Row:
    return Row("holds" if ratio >= least else "SHORT", f"{ratio:.1f}x (at least {least}x); {figures}", ratio)


def run(checks: Checks) -> dict[str, Row]:
    rows = {"gpu": checks.row(checks.gpu)}
    together = {f"agreement/{case}": partial(checks.agreement, case) for case in CASES}
    for tool in ("memcheck", "racecheck", "synccheck"):
        together |= {f"{tool}/{case}": partial(checks.sanitiser, tool, case) for case in SANITISED}
    with ThreadPoolExecutor(math.ceil(len(os.sched_getaffinity(0)) / 2)) as pool:
        rows |= dict(zip(together, pool.map(checks.row, together.values()), strict=True))
    for name, workload in WORKLOADS.items():
        print(f"{time.monotonic() - checks.started:.0f} s: speed/{name}", file=sys.stderr, flush=True)
        rows[f"speed/{name}"] = checks.row(partial(checks.speed, workload))
    ratios = [row.ratio for row in rows.values() if row.ratio]
    rows["speed"] = Row("skipped", "not every workload was timed")
    if len(ratios) == len(WORKLOADS):
        rows["speed"] = ratio_row(statistics.geometric_mean(ratios), LEAST_MEAN, "the geometric mean")
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("famc", type=Path, help="the archive that ./dev bundle made, or an executable")
    parser.add_argument("--small", action="store_true", help="time tiny inputs, to try this script itself")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        famc = arguments.famc.resolve(strict=True)
        if tarfile.is_tarfile(famc):
            shutil.unpack_archive(famc, folder, filter="data")
            famc = Path(folder, "famc/bin/famc")
        rows = run(Checks(famc, arguments.small))
    for name, row in rows.items():
        print(f"{name:26}{row.verdict:9}{row.detail}")
    return int(any(row.verdict.isupper() for row in rows.values()))


if __name__ == "__main__":
    raise SystemExit(main())
