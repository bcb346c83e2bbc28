"""Data that stay on disk give what data in memory give: when bound, saved, resumed and exported."""

import resource
import signal
import subprocess

import anndata
import dump
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from conftest import mpirun
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

NOTE = b"  note: it is streamed from disk, and not held in memory\n"
STORAGE = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": np.asarray}
COUNTS = "axis cell, gene\ndata y[cell, gene]\nparam m\nobserve y ~ Poisson(exp(m))\n"
# The first input settles the order of the labels, and the last has a say in which are kept.
THREE = """
axis cell, gene
data a[cell, gene]
data b[cell, gene] {default}
data c[cell, gene]
param m
observe a ~ Normal(m + c, 1)
observe b ~ Normal(m, 1)
"""


def counts(rows=1200, columns=120, density=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((rows, columns)) < density) * rng.integers(1, 9, (rows, columns)).astype("float32")


def cells(values, storage="csr", rows=None, columns=None):
    """`rows` and `columns` number the labels."""
    rows, columns = (
        range(size) if numbers is None else numbers
        for numbers, size in zip((rows, columns), values.shape, strict=True)
    )
    return anndata.AnnData(
        STORAGE[storage](values),
        obs=pd.DataFrame(index=[f"c{i}" for i in rows]),
        var=pd.DataFrame(index=[f"g{j}" for j in columns]),
    )


def with_gaps(values, seed=0):
    """Holes, whole rows, a whole column, and a column that only the first rows lack."""
    values = np.where(np.random.default_rng(seed).random(values.shape) < 0.01, np.nan, values)
    values[[3, 700]] = values[:, 5] = values[:900, 7] = np.nan
    return values


def assert_bound_alike(folder, model, *arguments, streams=1, ranks=1):
    """Returns what was printed about the inputs, or the error."""
    held = dump.run(folder, model, *arguments)
    command = [dump.TOOL, folder / "model.fam", "--stream", *arguments]
    streamed = subprocess.run(mpirun(ranks) + command, capture_output=True, timeout=120)
    assert streamed.returncode == held.returncode, streamed.stderr.decode()
    assert streamed.stdout == held.stdout
    assert streamed.stderr.replace(NOTE, b"") == held.stderr
    assert streamed.stderr.count(NOTE) == (streams if held.returncode == 0 else 0)
    return held.stderr.decode()


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("density", "compression"), [(0.05, None), (0.1, "gzip"), (0.6, "lzf")])
def test_each_storage_binds_alike(tmp_path, storage, density, compression):
    values = with_gaps(counts(density=density))
    values[:150] = counts(150, density=0.7 - density)  # runs that are denser or sparser than the whole
    cells(values, storage).write_h5ad(tmp_path / "a.h5ad", compression=compression)
    assert "missing" in assert_bound_alike(tmp_path, COUNTS, f"y={tmp_path}/a.h5ad")


@pytest.mark.parametrize("storage", STORAGE)
def test_a_matrix_that_could_be_streamed_but_fits_is_held_alike(famc, storage):
    values = with_gaps(counts(density=0.6))
    cells(values, storage).write_h5ad(famc.folder / "a.h5ad")
    said = famc("fit", "glm_pca", "--data", "counts=a.h5ad", "--steps", 1, "--out", "fit").stderr
    assert "streamed" not in said
    with h5py.File(famc.folder / "fit/fit.h5") as file:
        np.testing.assert_array_equal(file["data/counts/dense"], np.nan_to_num(values))


def test_each_part_of_a_file_binds_alike(tmp_path):
    data = cells(counts())
    data.raw = cells(counts(columns=150, seed=1), "csc")
    data.layers["counts"] = counts(seed=2).astype("int16")
    mudata.MuData({"rna": data, "other": cells(counts(40, 9))}).write_h5mu(tmp_path / "a.h5mu")
    with h5py.File(tmp_path / "a.h5mu", "r+") as file:
        group = file["mod/rna/X"]
        # Wide indices, out of order and with repeats.
        lists = {"indptr": group["indptr"][()], "indices": (group["indices"][()] * 7) % 100}
        for name, values in lists.items():
            del group[name]
            group[name] = values.astype("int64")
    for part in ("rna", "rna/raw/X", "rna/layers/counts"):
        assert "h5mu" in assert_bound_alike(tmp_path, COUNTS, f"y={tmp_path}/a.h5mu:{part}")


def three_files(folder, storage):
    rng = np.random.default_rng(1)
    cells(with_gaps(counts()), storage).write_h5ad(folder / "a.h5ad")
    rows, columns = rng.permutation(1500)[:1000], rng.permutation(140)[:100]
    cells(with_gaps(counts(1000, 100, seed=1)), storage, rows, columns).write_h5ad(folder / "b.h5ad")
    complete = counts(1600, 150, seed=2)
    complete[[10, 1300], 4] = np.nan
    cells(complete, storage, rng.permutation(1600), rng.permutation(150)).write_h5ad(folder / "c.h5ad")
    return [f"{name}={folder}/{name}.h5ad" for name in "abc"]


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("default", ["", "default 0", "default 2"])
def test_labels_align_alike(tmp_path, storage, default):
    files, model = three_files(tmp_path, storage), THREE.format(default=default)
    assert "has missing values at" in assert_bound_alike(tmp_path, model, *files)
    said = assert_bound_alike(tmp_path, model, *files, "--drop-incomplete", "cell", streams=3)
    assert all(words in said for words in ("left the fit", "are dropped", "it lacks"))


@pytest.mark.parametrize(("storage", "ranks"), [("csr", 2), ("csc", 3), ("dense", 2)])
def test_ranks_bind_alike(tmp_path, storage, ranks):
    arguments = [*three_files(tmp_path, storage), "--drop-incomplete", "cell"]
    assert_bound_alike(tmp_path, THREE.format(default=""), *arguments, streams=3, ranks=ranks)


@pytest.mark.parametrize("storage", STORAGE)
def test_a_bad_entry_is_refused_alike(tmp_path, storage):
    values = counts()
    values[1100, 17] = 2.5
    cells(values, storage).write_h5ad(tmp_path / "a.h5ad")
    said = assert_bound_alike(tmp_path, COUNTS, f"y={tmp_path}/a.h5ad")
    assert "row 'c1100', column 'g17' is 2.5" in said


@pytest.mark.parametrize("storage", ["csr", "csc"])
@pytest.mark.parametrize(("part", "value"), [("indices", 5000), ("indices", -1), ("indptr", 1)])
def test_a_damaged_matrix_is_refused_alike(tmp_path, storage, part, value):
    cells(counts(), storage).write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file["X"][part][-2] = value
    assert "damaged" in assert_bound_alike(tmp_path, COUNTS, f"y={tmp_path}/a.h5ad")


def test_rows_beyond_32_bit_offsets_are_read(tmp_path):
    """The first row is dropped, so its entries, which take no room in the file, are never read."""
    values, skipped = counts(60, 100), 2**32 + 5
    cells(values, rows=range(1, 61)).write_h5ad(tmp_path / "a.h5ad")
    cells(np.vstack([np.zeros((1, 100), "float32"), values])).write_h5ad(tmp_path / "b.h5ad")
    with h5py.File(tmp_path / "b.h5ad", "r+") as file:
        group = file["X"]
        offsets = group.pop("indptr")[()].astype("int64")
        group["indptr"] = np.r_[0, offsets[1:] + skipped]
        for name in ("indices", "data"):
            entries = group.pop(name)[()]
            group.create_dataset(name, (skipped + len(entries),), entries.dtype, chunks=(4096,))[skipped:] = (
                entries
            )
    model = COUNTS.replace("param m", "data b[cell, gene] default 0\nparam m").replace("exp(m)", "exp(m + b)")
    bound = dump.bind(tmp_path, model, "--stream", f"y={tmp_path}/a.h5ad", f"b={tmp_path}/b.h5ad")
    np.testing.assert_array_equal(bound["b"].values, values)


def test_a_full_disk_is_named(tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    cells(counts()).write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "m.fam").write_text(COUNTS)
    command = [dump.TOOL, tmp_path / "m.fam", "--stream", f"y={tmp_path}/a.h5ad"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 1
    assert "cannot write the working copy of the data in" in done.stderr


@pytest.mark.parametrize(
    ("model", "arguments", "reason"),
    [
        (COUNTS, ["y=a.h5ad", "--transpose", "y"], "it is transposed"),
        (
            COUNTS + "latent z[cell] ~ Normal(0, 1)\ntarget += -sum(cell, z)^2\n",
            ["y=a.h5ad"],
            "ties the labels",
        ),
        (COUNTS, ["y=a.h5ad:obsm/copy"], "only X, raw/X or a layer"),
    ],
)
def test_what_neither_fits_nor_streams_is_told_why(famc, model, arguments, reason):
    data = cells(counts(3000, 300), "dense")
    data.obsm["copy"] = data.X
    data.write_h5ad(famc.folder / "a.h5ad")
    (famc.folder / "m.fam").write_text(model)
    said = famc("check", "m.fam", "--memory", "1M", "--data", *arguments, status=2).stderr
    assert "--memory leaves" in said
    assert reason in said
