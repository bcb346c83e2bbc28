"""Binds files to a small model with famc_dump, which lies beside the executable, and parses what it prints."""

import ast
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

TOOL = (
    Path(os.environ.get("FAMC", Path(__file__).parent.parent / "build/famc")).resolve().with_name("famc_dump")
)

MATRIX = "axis row, column\ndata y[row, column]\nparam m\nobserve y ~ Normal(m, 1)\n"
VECTOR = "axis row\ndata y[row]\nparam m\nobserve y ~ Normal(m, 1)\n"
GROUPS = "axis row, group\ndata y[row] : group\nlet size = sum(row, y)\nparam m\ntarget += -(m - size)^2\n"
EDGES = "axis gene, tf\ndata y[gene, tf] default 0\nparam m\ntarget += -(m - y)^2\n"


@dataclass
class Bound:
    storage: str
    labels: list
    values: np.ndarray  # NaN where missing
    summary: str  # of all the inputs, as the user sees it

    def frame(self):
        return pd.DataFrame(self.values, *self.labels)

    def groups(self):
        return [self.labels[1][code] for code in self.values.argmax(1)]


def run(folder, model, *arguments):
    if "\n" in model:
        (folder / "model.fam").write_text(model)
        model = folder / "model.fam"
    return subprocess.run([TOOL, model, *arguments], cwd=folder, capture_output=True, timeout=120)


def bind(folder, model, *arguments):
    done = run(folder, model, *arguments)
    assert done.returncode == 0, done.stderr.decode()
    lines = iter(done.stdout.decode().split("\n"))
    inputs = {}
    for head, positions, entries in zip(lines, lines, lines, strict=False):
        name, storage, labels = ast.literal_eval(head)
        values = np.zeros([len(side) for side in labels], "float32")
        values.flat[np.array(positions.split(), int)] = np.array(entries.split(), "float32")
        inputs[name] = Bound(storage, labels, values, done.stderr.decode())
    return inputs


def read(folder, source, model=MATRIX):
    return bind(folder, model, f"y={source}")["y"]


def refusal(folder, source, model=MATRIX):
    return refused(folder, model, f"y={source}")


def refused(folder, model, *arguments):
    done = run(folder, model, *arguments)
    assert done.returncode == 2, done.stderr.decode()
    return done.stderr.decode()


def assert_same(bound, values, *labels):
    """A side whose labels are None is numbered from 1."""
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, "float32")
    for ours, theirs, size in zip(bound.labels, labels, values.shape, strict=True):
        assert ours == [str(label) for label in (range(1, size + 1) if theirs is None else theirs)]
    # Rounding once or by way of float64 can differ in the last bit.
    np.testing.assert_allclose(bound.values, values, rtol=2e-7, atol=0)
