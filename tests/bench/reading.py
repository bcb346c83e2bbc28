"""Times famc's reading and binding beside pandas and anndata. Take timings on an idle machine.

Build famc_dump first (`./dev build famc_dump`). Times are the best of three with the file in the page
cache, and leave out the start of the process on both sides. Memory is the peak of famc's whole process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

TOOL = Path(os.environ.get("FAMC", Path(__file__).parents[2] / "build/famc")).resolve().with_name("famc_dump")
MODEL = "axis cell, gene\ndata y[cell, gene]\nparam m\nobserve y ~ Normal(m, 1)\n"
GENES = 2000
MOST_MEMORY = 2.5

# A child inherits its parent's peak memory, so a small process starts famc and reports on it.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_table(path: Path, scale: float, counts: bool) -> int:
    """About `scale` GB of text. Returns the bytes of the matrix in single precision."""
    rng = np.random.default_rng(0)
    block = rng.poisson(0.1, (200, GENES)) if counts else rng.normal(size=(200, GENES)).round(6)
    lines = ["\t".join(map(str, row)) for row in block.tolist()]
    rows = int(scale * 1e9 / np.mean([len(line) for line in lines]))
    with path.open("w") as file:
        file.write("cell\t" + "\t".join(f"g{j}" for j in range(GENES)) + "\n")
        file.writelines(f"c{i}\t{lines[i % len(lines)]}\n" for i in range(rows))
    return int(rows * GENES * (8 * np.mean(block != 0) if counts else 4))


def write_h5ad(path: Path, scale: float, layout: str, compression: Literal["gzip"] | None) -> int:
    """About `scale` times 50 million non-zeros. Returns the bytes of their values and indices."""
    rng = np.random.default_rng(0)
    block = sparse.csr_matrix(rng.poisson(0.1, (1000, 5 * GENES)).astype("float32"))
    matrix = sparse.vstack([block] * max(1, round(50 * scale))).asformat(layout)
    obs = pd.DataFrame(index=[f"c{i}" for i in range(matrix.shape[0])])
    var = pd.DataFrame(index=[f"g{j}" for j in range(matrix.shape[1])])
    anndata.AnnData(matrix, obs=obs, var=var).write_h5ad(path, compression=compression)
    return int(8 * matrix.nnz)


def read_table(path: Path) -> object:
    return pd.read_csv(path, sep="\t", index_col=0)


def read_rows(path: Path) -> object:
    """famc delivers compressed rows whatever the file holds, so its peer does too."""
    return sparse.csr_matrix(anndata.read_h5ad(path).X)


Case = tuple[Callable[[Path, float], int], Callable[[Path], object], float]

# By file name: how it is written, how the peer reads it, and the least ratio of their time to famc's.
CASES: dict[str, Case] = {
    "reals.tsv": (partial(write_table, counts=False), read_table, 2),
    "counts.tsv": (partial(write_table, counts=True), read_table, 2),
    "csr.h5ad": (partial(write_h5ad, layout="csr", compression=None), read_rows, 1),
    "csr_gzip.h5ad": (partial(write_h5ad, layout="csr", compression="gzip"), read_rows, 1),
    "csc.h5ad": (partial(write_h5ad, layout="csc", compression=None), read_rows, 1),
}


def time_famc(path: Path) -> tuple[float, int]:
    model = path.with_name("model.fam")
    model.write_text(MODEL)
    command = [sys.executable, "-c", LAUNCHER, str(TOOL), str(model), f"y={path}", "--time"]
    seconds, kilobytes = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return float(seconds), 1024 * int(kilobytes)


def time_peer(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    _kept_until_timed = read(path)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every file")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=" ".join(CASES))
    arguments = parser.parse_args()
    short = 0
    for name in arguments.cases:
        write, read, least = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / name
            matrix_bytes = write(path, arguments.scale)
            file_bytes = path.stat().st_size
            ours, peak = min(time_famc(path) for _ in range(arguments.repeats))
            theirs = min(time_peer(read, path) for _ in range(arguments.repeats))
        holds = theirs / ours >= least and peak / matrix_bytes <= MOST_MEMORY
        short += not holds
        print(
            f"{name} ({file_bytes / 1e6:.0f} MB): {'holds' if holds else 'SHORT'}: {ours:.3f} s, peer {theirs:.3f}: "
            f"{theirs / ours:.1f}x (at least {least}x); peak {peak / 1e6:.0f} MB, "
            f"{peak / matrix_bytes:.2f} times the matrix (at most {MOST_MEMORY})",
            flush=True,
        )
    return 1 if short else 0


if __name__ == "__main__":
    raise SystemExit(main())
