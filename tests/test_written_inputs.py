"""Files as anndata, mudata, SciPy and pandas write them today, whole and damaged."""

import gzip
import os
import threading

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from dump import GROUPS, MATRIX, VECTOR, assert_same, bind, read, refusal, run
from scipy import io, sparse

pytestmark = pytest.mark.filterwarnings("ignore")

STORAGE = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}


def cells(rows=90, columns=70, density=0.1, storage="csr", seed=0):
    rng = np.random.default_rng(seed)
    values = (rng.poisson(3, (rows, columns)) * (rng.random((rows, columns)) < density)).astype("float32")
    obs = pd.DataFrame(index=[f"cell {i}" for i in range(rows)])
    var = pd.DataFrame(index=[f"gène/{j}" for j in range(columns)])
    return anndata.AnnData(STORAGE[storage](values), obs=obs, var=var)


def replace(file, name, values):
    del file[name]
    file[name] = values


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("density", "held"), [(0.1, "sparse"), (0.6, "dense")])
def test_storage_follows_density_and_not_format(tmp_path, compression, storage, density, held):
    data = cells(density=density, storage=storage)
    data.write_h5ad(tmp_path / "a.h5ad", compression=compression)
    bound = read(tmp_path, tmp_path / "a.h5ad")
    assert_same(bound, data.X, data.obs_names, data.var_names)
    assert bound.storage == held


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", ">f4", "int8", "uint16", "int64", "bool"])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "shuffle": True, "chunks": (100,)}])
def test_every_type_of_number(tmp_path, dtype, options):
    data = cells()
    data.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        for name, kind in {"data": dtype, "indices": "int64", "indptr": "int64"}.items():
            del file["X"][name]
            file["X"].create_dataset(
                name, data=getattr(data.X, name).astype(kind), maxshape=(None,), **options
            )
    assert_same(
        read(tmp_path, tmp_path / "a.h5ad"), data.X.toarray().astype(dtype), data.obs_names, data.var_names
    )


def test_unsorted_repeated_and_zero_entries_are_read_as_scipy_reads_them(tmp_path):
    data = cells(2, 4)
    data.X = sparse.csr_matrix(([1.0, 2, 4, 0, np.nan], [3, 0, 3, 1, 2], [0, 3, 5]), (2, 4))
    data.write_h5ad(tmp_path / "a.h5ad")
    assert_same(
        read(tmp_path, tmp_path / "a.h5ad"), [[2, 0, 0, 5], [0, 0, np.nan, 0]], data.obs_names, data.var_names
    )


def test_columns_of_every_kind(tmp_path):
    data = cells(3, 2)
    data.obs["age"] = pd.array([3, None, 5], "Int64")
    data.obs["treated"] = pd.array([True, False, None], "boolean")
    data.obs["day"] = pd.Categorical([7, 0, 7])
    data.obs["site"] = ["b", "a", "c"]
    path = tmp_path / "a:b.h5ad"
    data.write_h5ad(path)
    expected = [[3, 1, 7], [np.nan, 0, 0], [5, np.nan, 7]]
    assert_same(
        read(tmp_path, f"{path}:obs/age,treated,day"), expected, data.obs_names, ["age", "treated", "day"]
    )
    assert read(tmp_path, f"{path}:obs/day", GROUPS).groups() == ["7", "0", "7"]
    assert read(tmp_path, f"{path}:obs/site", GROUPS).groups() == ["b", "a", "c"]
    assert "'cell 0' has 'b', which is not a number" in refusal(tmp_path, f"{path}:obs/site", VECTOR)
    assert "'age', 'day', 'site'" in refusal(tmp_path, f"{path}:obs/Age", VECTOR)


def test_modalities_with_other_cells_and_the_same_features(tmp_path):
    rna, protein = cells(seed=1), cells(seed=2)[::-2].copy()
    for data in (rna, protein):
        data.layers["twice"] = data.X * 2
    mudata.MuData({"rna": rna, "adt": protein}).write(tmp_path / "a.h5mu")
    views = bind(tmp_path, "cellij", f"view={tmp_path}/a.h5mu:layers/twice")
    assert list(views) == ["rna.y", "adt.y"]
    assert_same(views["adt.y"], protein.to_df("twice").reindex(rna.obs_names), rna.obs_names, rna.var_names)
    assert views["adt.y"].storage == "sparse"
    assert "pick a modality" in refusal(tmp_path, tmp_path / "a.h5mu")


def test_an_h5ad_the_wrong_way_round_is_told_how_to_turn(tmp_path):
    cells().write_h5ad(tmp_path / "a.h5ad")
    cells().T.copy().write_h5ad(tmp_path / "b.h5ad")
    bindings = [f"a={tmp_path}/a.h5ad", f"b={tmp_path}/b.h5ad"]
    assert b"--transpose" in run(tmp_path, "cellij", *bindings).stderr
    views = bind(tmp_path, "cellij", *bindings, "--transpose", "b")
    assert views["a.y"].frame().equals(views["b.y"].frame())


@pytest.mark.parametrize(
    ("part", "position", "value", "message"),
    [
        ("indptr", 40, 1, "offsets fall"),
        ("indptr", -1, 10**6, "offsets end at 1000000"),
        ("indptr", 0, -5, "offsets start at -5"),
        ("indices", 7, 70, "index 70"),
        ("indices", 7, -1, "index -1"),
        ("indices", 7, 2**32, "index"),
    ],
)
def test_damaged_sparse_matrix(tmp_path, part, position, value, message):
    cells().write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        values = file["X"][part][:].astype("int64")
        values[position] = value
        replace(file, f"X/{part}", values)
    assert message in refusal(tmp_path, tmp_path / "a.h5ad")


def test_sizes_that_lie(tmp_path):
    cells().write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file["X"].attrs["shape"] = (90, 71)
    assert "90 x 71, but the file has labels for 90 x 70" in refusal(tmp_path, tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file["X"].attrs["shape"] = (90, 70)
        del file["X/data"]
        file.create_dataset("X/data", (2**50,), "float32", chunks=(1024,))
    assert "GB of memory" in refusal(tmp_path, tmp_path / "a.h5ad")


def test_damaged_chunk(tmp_path):
    cells().write_h5ad(tmp_path / "a.h5ad", compression="gzip")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        _, chunk = file["X/data"].id.read_direct_chunk((0,))
        file["X/data"].id.write_direct_chunk((0,), chunk[: len(chunk) // 2])
    assert "damaged" in refusal(tmp_path, tmp_path / "a.h5ad")


@pytest.mark.parametrize("share", [0.1, 0.5, 0.999])
def test_truncated_files(tmp_path, share):
    data = cells()
    data.write_h5ad(tmp_path / "a.h5ad")
    data.to_df().to_csv(tmp_path / "a.csv.gz")
    io.mmwrite(tmp_path / "a.mtx", data.X)
    for path in (tmp_path / name for name in ("a.h5ad", "a.csv.gz", "a.mtx")):
        os.truncate(path, int(share * path.stat().st_size))
        assert path.name in refusal(tmp_path, path)


@pytest.mark.parametrize("storage", ["dense", "csr"])
@pytest.mark.parametrize(("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)])
def test_matrix_market(tmp_path, storage, symmetry, sign):
    values = cells(6, 6 if sign else 4, 0.5, "dense").X / 4
    values = values + sign * values.T if sign else values
    io.mmwrite(tmp_path / "a.mtx", STORAGE[storage](values), symmetry=symmetry)
    assert_same(read(tmp_path, tmp_path / "a.mtx"), values, None, None)


def test_10x_files_with_a_prefix_and_repeated_symbols(tmp_path):
    counts = np.array([[1, 0], [0, 2], [3, 4]])
    with gzip.open(tmp_path / "GSM1_matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_matrix(counts))
    (tmp_path / "GSM1_genes.tsv").write_text("E1\tA\nE2\tA\nE3\tA-1\n")
    assert "barcodes.tsv" in refusal(tmp_path, tmp_path)
    (tmp_path / "GSM1_barcodes.tsv").write_text("AAC\n")
    assert "1 label for the matrix's 2 columns" in refusal(tmp_path, tmp_path)
    (tmp_path / "GSM1_barcodes.tsv").write_text("AAC\nAAG\n")
    assert_same(read(tmp_path, tmp_path), counts.T, ["AAC", "AAG"], ["A", "A-2", "A-1"])


def test_loom_with_layers(tmp_path):
    counts = np.arange(6).reshape(3, 2)
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = counts, counts + 1
        file["row_attrs/Gene"], file["col_attrs/CellID"] = ["a", "b", "c"], ["x", "y"]
    assert_same(read(tmp_path, f"{tmp_path}/a.loom:layers/spliced"), counts.T + 1, "xy", "abc")


@pytest.mark.parametrize("density", [0.05, 1])
@pytest.mark.parametrize("index", [True, False])
def test_table_of_several_blocks(tmp_path, density, index):
    table = cells(30_000, 50, density).to_df()
    table.iloc[::997, 1::7] = np.nan
    table.to_csv(tmp_path / "a.csv", index=index, lineterminator="\r\n")
    assert_same(read(tmp_path, tmp_path / "a.csv"), table, table.index if index else None, table.columns)


def test_a_pipe(tmp_path):
    table = cells().to_df()
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=[table.to_csv()], daemon=True)
    writer.start()
    assert_same(read(tmp_path, tmp_path / "pipe", MATRIX), table, table.index, table.columns)
