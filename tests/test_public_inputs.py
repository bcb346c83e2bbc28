"""Every public file loads with the values and labels that anndata, mudata, h5py, SciPy or pandas give."""

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from dump import EDGES, GROUPS, VECTOR, assert_same, bind, read, refusal, run
from scipy import io, sparse

pytestmark = pytest.mark.filterwarnings("ignore")

MATRICES = [
    "bsubtilis/expression.tsv.gz",
    "bsubtilis/gold_standard.tsv.gz",
    "cll/drugs.csv.gz",
    "cll/mutations.csv.gz",
    "guo2010_qpcr/expression.csv.gz",
    "microbiome_ecam/counts.tsv.gz",
    "scmt/met_cpg_islands.tsv.gz",
    "scmt/met_enhancers.tsv.gz",
    "scmt/met_promoters.tsv.gz",
    "scmt/rna_expression.tsv.gz",
    "yeast_networks/gold_standard.tsv.gz",
    "yeast_networks/prior_motif.tsv.gz",
    "yeast_networks/prior_yeastract.tsv.gz",
]
ANNOTATIONS = [
    "cll/metadata.csv.gz",
    "microbiome_ecam/samples.tsv.gz",
    "pbmc3k/cells.tsv.gz",
    "scmt/cells.tsv.gz",
]
H5AD = [
    "formats/anndata_0.7.8_random.h5ad",
    "formats/brain_csr.h5ad",
    "formats/legacy_h5sparse.h5ad",
    "formats/pbmc68k_legacy.h5ad",
    "formats/visium_csr.h5ad",
    "pbmc3k/pbmc3k_csc.h5ad",
]
H5MU = ["mudata_0.4.1_random.h5mu", "multiome_early.h5mu"]


def read_table(path, **options):
    return pd.read_csv(path, sep="," if ".csv" in path.name else "\t", **options)


def unique(names):
    return anndata.utils.make_index_unique(pd.Index(list(names)))


def assert_columns_match(folder, prefix, frame):
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            assert_same(read(folder, f"{prefix}{name}", VECTOR), column.astype(float), frame.index)
        else:
            bound = bind(folder, GROUPS, f"y={prefix}{name}", "--drop-incomplete", "row")["y"]
            assert bound.labels[0] == [str(label) for label in column.dropna().index]
            assert bound.groups() == [str(value) for value in column.dropna()]


@pytest.mark.parametrize("name", MATRICES)
def test_matrix_in_a_table(public_data, tmp_path, name):
    table = read_table(public_data / name, index_col=0)
    assert_same(read(tmp_path, public_data / name), table, table.index, table.columns)


def test_table_without_row_labels(public_data, tmp_path):
    path = public_data / "yeast_jackson2020_chr1/counts.tsv.gz"
    table = read_table(path)
    assert_same(read(tmp_path, path), table, None, table.columns)


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_columns_of_a_table(public_data, tmp_path, name):
    table = read_table(public_data / name, index_col=0)
    for column in table.select_dtypes(object):
        if set(table[column].dropna()) <= {True, False}:
            table[column] = table[column].astype(float)
    assert_columns_match(tmp_path, f"{public_data / name}:", table)


def test_columns_of_a_table_without_row_labels(public_data, tmp_path):
    path = public_data / "bsubtilis/meta_data.tsv.gz"
    assert_columns_match(tmp_path, f"{path}:", read_table(path).rename(index=lambda row: row + 1))


def test_tables_without_a_header(public_data, tmp_path):
    path = public_data / "visium_mouse_brain_100genes/spatial/tissue_positions_list.csv"
    table = read_table(path, header=None, index_col=0)
    assert_same(read(tmp_path, f"{path}:5,6"), table[[4, 5]], table.index, [5, 6])

    path = public_data / "cll/drug_names.csv"
    names = pd.read_csv(path, sep=";", header=None, index_col=0)[1]
    bound = read(tmp_path, f"{path}:2", GROUPS)
    assert (bound.labels[0], bound.groups()) == (list(names.index), list(names.str.strip()))


@pytest.mark.parametrize("name", ["bsubtilis/tf_names.tsv", "yeast_networks/tf_names.tsv"])
def test_a_list_of_names_is_refused_with_its_first_line(public_data, tmp_path, name):
    assert (public_data / name).read_text().split()[0] in refusal(tmp_path, public_data / name)


def test_edge_list(public_data, tmp_path):
    path = public_data / "human_dorothea/dorothea_abc.tsv.gz"
    edges = read_table(path)
    genes, tfs = edges["target"].unique(), edges["tf"].unique()
    matrix = edges.pivot(index="target", columns="tf", values="mor").fillna(0).loc[genes, tfs]
    bound = read(tmp_path, f"{path}:gene=target,tf=tf,mor", EDGES)
    assert_same(bound, matrix, genes, tfs)
    assert bound.storage == "sparse"


def test_gene_sets(public_data, tmp_path):
    path = public_data / "human_genesets/h.all.v7.5.1.symbols.gmt"
    sets = {name: set(members) for name, _, *members in map(str.split, path.read_text().splitlines())}
    frame = read(tmp_path, path).frame()
    assert {name: set(row.index[row == 1]) for name, row in frame.iterrows()} == sets


@pytest.mark.parametrize("name", H5AD)
def test_every_part_of_an_h5ad(public_data, tmp_path, name):
    path = public_data / name
    data = anndata.read_h5ad(path)
    assert_same(read(tmp_path, path), data.X, data.obs_names, data.var_names)
    if data.raw is not None:
        assert_same(read(tmp_path, f"{path}:raw/X"), data.raw.X, data.obs_names, data.raw.var_names)
    for key, layer in data.layers.items():
        if key is not None:
            assert_same(read(tmp_path, f"{path}:layers/{key}"), layer, data.obs_names, data.var_names)
    for key, value in data.obsm.items():
        if isinstance(value, pd.DataFrame):
            assert_columns_match(tmp_path, f"{path}:obsm/{key}/", value)
        else:
            assert_same(read(tmp_path, f"{path}:obsm/{key}"), value, data.obs_names, None)
    assert_columns_match(tmp_path, f"{path}:obs/", data.obs)
    assert_columns_match(tmp_path, f"{path}:var/", data.var)


def test_h5ad_without_a_matrix_lists_what_it_holds(public_data, tmp_path):
    message = refusal(tmp_path, public_data / "formats/anndata_0.11.4_no_x.h5ad")
    assert "no matrix 'X'" in message
    assert "obs/_index" in message


@pytest.mark.parametrize("name", H5MU)
def test_h5mu_makes_a_view_of_each_modality(public_data, tmp_path, name):
    path = public_data / "formats" / name
    modalities = mudata.read_h5mu(path).mod
    views = bind(tmp_path, "cellij", f"view={path}")
    assert list(views) == [f"{key}.y" for key in modalities]
    cells = pd.Index([cell for data in modalities.values() for cell in data.obs_names]).unique()
    for key, data in modalities.items():
        assert_same(views[f"{key}.y"], data.to_df().reindex(cells), cells, data.var_names)
        assert_same(read(tmp_path, f"{path}:{key}"), data.X, data.obs_names, data.var_names)


def test_h5mu_of_groups_is_read_a_group_at_a_time(public_data, tmp_path):
    path = public_data / "formats/mudata_0.4.1_axis1_random.h5mu"
    for key, data in mudata.read_h5mu(path).mod.items():
        assert_same(read(tmp_path, f"{path}:{key}"), data.X, data.obs_names, data.var_names)
    assert b"axis=1" in run(tmp_path, "cellij", f"view={path}").stderr


@pytest.mark.parametrize("name", ["10x_v1_mtx", "10x_v3_mtx", "10x_v3_citeseq_mtx"])
def test_10x_folder(public_data, tmp_path, name):
    folder = public_data / "formats" / name
    barcodes, features, matrix = sorted(folder.iterdir())
    cells = read_table(barcodes, header=None)[0]
    features = read_table(features, header=None)
    counts = io.mmread(matrix).toarray().T
    genes = (features[2] == "Gene Expression").to_numpy() if 2 in features else slice(None)
    assert_same(read(tmp_path, folder), counts[:, genes], cells, unique(features[1][genes]))
    assert_same(read(tmp_path, f"{matrix}:all,ids"), counts, cells, unique(features[0]))


def test_10x_antibodies(public_data, tmp_path):
    folder = public_data / "formats/10x_v3_citeseq_mtx"
    everything = read(tmp_path, f"{folder}:all").frame()
    assert read(tmp_path, f"{folder}:Antibody Capture").frame().equals(everything.iloc[:, -17:])


@pytest.mark.parametrize(
    ("name", "genome"),
    [
        ("formats/10x_v1.h5", ""),
        ("formats/10x_v3.h5", ""),
        ("formats/10x_v1_two_genomes.h5", "another_genome"),
        ("formats/10x_v1_two_genomes.h5", "hg19_chr21"),
        ("visium_mouse_brain_100genes/filtered_feature_bc_matrix.h5", ""),
    ],
)
def test_10x_hdf5(public_data, tmp_path, name, genome):
    with h5py.File(public_data / name) as file:
        group = file[genome or next(iter(file))]
        counts = sparse.csc_matrix((group["data"], group["indices"], group["indptr"]), tuple(group["shape"]))
        cells = group["barcodes"].asstr()[:]
        genes = group["features/name" if "features" in group else "gene_names"].asstr()[:]
    assert_same(read(tmp_path, f"{public_data / name}:{genome}"), counts.T, cells, unique(genes))


def test_two_genomes_need_a_choice(public_data, tmp_path):
    assert "'another_genome', 'hg19_chr21'" in refusal(
        tmp_path, public_data / "formats/10x_v1_two_genomes.h5"
    )


def test_loom(public_data, tmp_path):
    path = public_data / "formats/retina.loom"
    with h5py.File(path) as file:
        assert_same(read(tmp_path, path), file["matrix"][:].T, None, file["row_attrs/Gene"].asstr()[:])
        clusters = [str(cluster) for cluster in file["col_attrs/ClusterID"][:, 0]]
    assert read(tmp_path, f"{path}:col_attrs/ClusterID", GROUPS).groups() == clusters


def test_patients_in_columns_are_found_by_their_labels(public_data, tmp_path):
    paths = {view: public_data / f"cll/{view}.csv.gz" for view in ("drugs", "mutations")}
    views = bind(tmp_path, "cellij", *(f"{view}={path}" for view, path in paths.items()))
    for view, path in paths.items():
        table = read_table(path, index_col=0).T
        assert_same(views[f"{view}.y"], table, table.index, table.columns)


def test_genes_in_rows_are_found_although_tfs_are_genes_too(public_data, tmp_path):
    expression, network = (
        public_data / f"bsubtilis/{name}.tsv.gz" for name in ("expression", "gold_standard")
    )
    bound = bind(tmp_path, "pmf_grn", f"expression={expression}", f"network={network}")
    genes = read_table(expression, index_col=0).index
    gold = read_table(network, index_col=0).loc[genes]
    assert np.shape(bound["expression"].values) == (266, 4218)
    assert_same(bound["network"], gold, genes, gold.columns)
