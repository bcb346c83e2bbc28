"""--keep, --most-variable and --labels, and covariates that are categories."""

import anndata
import numpy as np
import pandas as pd
import pytest
from dump import assert_same, bind, refused
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore")

MODEL = """axis cell, gene, covariate
data y[cell, gene]
data covariates[cell, covariate]
latent known[cell, gene] ~ Regression(covariates, cell, covariate)
observe y ~ Normal(known, 1)
"""
FACTOR = """latent z[cell] ~ Normal(0, 1)
param w[gene] = 1
let level = z * w
observe"""
STORAGE = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}
HOW = [[], ["--stream"]]


def cells(rows=60, columns=80, seed=0):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(index=[f"c{i}" for i in range(rows)])
    obs["passed"] = np.arange(rows) % 4 > 0
    obs["age"] = rng.integers(20, 80, rows)
    obs["site"] = np.resize(["Oslo", "Lima", "Pune"], rows)
    obs["plate"] = pd.Categorical(np.resize([7, 7, 3, 12], rows))
    var = pd.DataFrame(index=[f"ENSG{j:011}" for j in range(columns)])
    var["symbol"] = [f"G{j}" for j in range(columns)]
    var["chosen"] = np.arange(columns) % 3 == 0
    return anndata.AnnData(rng.poisson(0.7, (rows, columns)).astype("float32"), obs=obs, var=var)


def same(bound, frame):
    assert_same(bound, frame, frame.index, frame.columns)


def indicators(obs, columns):
    parts = [
        obs[[name]]
        if name == "age"
        else pd.DataFrame({f"{name}={level}": obs[name] == level for level in obs[name].unique()})
        for name in columns
    ]
    return pd.concat(parts, axis=1)


@pytest.mark.parametrize("how", HOW)
@pytest.mark.parametrize("storage", STORAGE)
def test_keep_and_labels(tmp_path, storage, how):
    data = cells()
    expected = (
        data.to_df().set_axis(data.var["symbol"], axis=1).loc[data.obs["passed"], data.var["chosen"].array]
    )
    data.X = STORAGE[storage](data.X)
    data.write_h5ad(tmp_path / "a.h5ad")
    options = ["--keep", "gene=a.h5ad:var/chosen", "--keep", "cell=a.h5ad:obs/passed"]
    options += ["--labels", "gene=a.h5ad:var/symbol"]
    same(bind(tmp_path, MODEL, "y=a.h5ad", *options, *how)["y"], expected)


def test_keep_from_a_table_that_is_shuffled_partial_and_in_the_new_names(tmp_path):
    data = cells()
    data.write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "genes.csv").write_text("gene,use,score\ng9,yes,2\nG2,TRUE,1\nG3,no,0\nG4,NA,0\nother,1,0\n")
    options = ["rna=a.h5ad", "adt=a.h5ad", "--labels", "rna.feature=a.h5ad:var/symbol", "--keep"]
    views = bind(tmp_path, "mofa", *options, "rna.feature=genes.csv:use")
    assert_same(views["rna.y"], data.X[:, [2, 9]], data.obs_names, ["G2", "G9"])
    same(views["adt.y"], data.to_df())
    assert "'g9' has '2', which is neither" in refused(
        tmp_path, "mofa", *options, "rna.feature=genes.csv:score"
    )
    assert "none of its rows is in 'adt.feature'" in refused(
        tmp_path, "mofa", *options, "feature=genes.csv:use"
    )
    assert "no such axis" in refused(tmp_path, "mofa", *options, "gene=genes.csv:use")


def test_new_labels_orient_a_table_and_match_a_network(tmp_path):
    data = cells(12, 5)
    data.to_df().T.to_csv(tmp_path / "a.csv")
    ids = ["ENSG99", *data.var_names[::-1]]
    pd.DataFrame({"symbol": ["A", "B", None, "C", "A", "B"]}, ids).to_csv(tmp_path / "names.csv")
    pd.DataFrame({"T": [1, -1]}, ["C", "A"]).to_csv(tmp_path / "network.csv")
    inputs = ["expression=a.csv", "network=network.csv", "--labels"]
    bound = bind(tmp_path, "grn", *inputs, "gene=names.csv:symbol")
    genes = ["B", "A", "C", data.var_names[3], "B-1"]
    assert_same(bound["expression"], data.X, data.obs_names, genes)
    assert_same(bound["network"], [[0], [-1], [1], [0], [0]], genes, ["T"])
    inputs[1] = "network=a.csv"
    assert "not the labels of 'gene'" in refused(tmp_path, "grn", *inputs, "gene=network.csv:T")


@pytest.mark.parametrize("how", HOW)
def test_one_mistyped_entry_does_not_make_logs_counts(tmp_path, how):
    data = cells()
    data.X = np.random.default_rng(1).gamma(np.linspace(4, 40, 80), 0.3, data.shape).astype("float32")
    data.X[3, 5] = 9999
    data.write_h5ad(tmp_path / "a.h5ad")
    expected = data.to_df().loc[:, data.to_df().var().rank(ascending=False) <= 15]
    same(bind(tmp_path, MODEL, "y=a.h5ad", "--most-variable", "gene=15", *how)["y"], expected)


@pytest.mark.parametrize("how", HOW)
def test_most_variable_of_logs_is_by_variance_over_the_kept_cells(tmp_path, how):
    data = cells()
    rng = np.random.default_rng(1)
    data.X = rng.normal(rng.uniform(0, 9, 80), rng.uniform(0.5, 2, 80), data.shape).astype("float32")
    data.X[rng.random(data.shape) < 0.1] = np.nan
    data.X[::4, 5] = 1000
    data.write_h5ad(tmp_path / "a.h5ad")
    kept = data.to_df()[data.obs["passed"]]
    expected = kept.loc[:, kept.var(ddof=0).rank(ascending=False) <= 15]
    options = ["--most-variable", "gene=15", "--keep", "cell=a.h5ad:obs/passed", *how]
    same(bind(tmp_path, MODEL, "y=a.h5ad", *options)["y"], expected)
    same(bind(tmp_path, MODEL, "y=a.h5ad", "--most-variable", "gene=500", *how)["y"], data.to_df())
    assert "a whole number" in refused(tmp_path, MODEL, "y=a.h5ad", "--most-variable", "gene=0.5")
    assert "does not hold the features" in refused(tmp_path, MODEL, "y=a.h5ad", "--most-variable", "cell=5")


@pytest.mark.parametrize(
    ("rows", "typical", "shape", "unit"),
    [(600, 0.5, 50, 1), (60, 300, 20, 1), (60, 300, 20, 0.37)],
    ids=["cells", "bulk", "estimates"],
)
def test_most_variable_counts_are_those_that_differ_and_not_the_abundant(
    tmp_path, rows, typical, shape, unit
):
    data = cells(rows, 500)
    rng = np.random.default_rng(2)
    level = typical * rng.lognormal(0, 1.5, 500)
    markers = np.sort(rng.choice(np.flatnonzero(level > typical), 30, replace=False))
    rate = np.outer(rng.lognormal(0, 0.5, rows), level) * rng.gamma(shape, 1 / shape, data.shape)
    rate[:, markers] *= rng.choice([0.2, 1.8], (rows, 30))
    counts = rng.poisson(rate).astype("float32") * unit
    assert len(np.intersect1d(np.argsort(-counts.var(0))[:30], markers)) < 15
    data.X = sparse.csr_matrix(counts)
    data.write_h5ad(tmp_path / "a.h5ad")
    held, streamed = (
        bind(tmp_path, MODEL, "y=a.h5ad", "--most-variable", "gene=30", *how)["y"] for how in HOW
    )
    assert len(data.var_names[markers].intersection(held.labels[1])) >= 27
    same(held, data.to_df()[held.labels[1]])
    same(streamed, held.frame())


@pytest.mark.parametrize("source", ["a.h5ad:obs/site,age,plate", "obs.csv:site,age,factor(plate)"])
def test_categories_get_a_column_each(tmp_path, source):
    data = cells()
    data.write_h5ad(tmp_path / "a.h5ad")
    sheet = data.obs.astype({"site": str})
    sheet.loc["c4", "site"] = "lima "
    sheet.loc["elsewhere"] = [True, 50, "Cork", 7]
    sheet.to_csv(tmp_path / "obs.csv")
    bound = bind(tmp_path, MODEL, "y=a.h5ad", f"covariates={source}")["covariates"]
    same(bound, indicators(data.obs, ["site", "age", "plate"]))


def test_ranks_choose_the_same_features(famc):
    cells().write_h5ad(famc.folder / "a.h5ad")
    options = ["--data", "a=a.h5ad", "--keep", "sample=a.h5ad:obs/passed", "--most-variable", "feature=9"]
    for ranks in (1, 2):
        famc("fit", "mofa", *options, "--set", "factor=1", "--steps", 1, "--out", ranks, ranks=ranks)
    alone, together = (famc.table("export", ranks, "a.w").index for ranks in (1, 2))
    assert len(alone) == 9
    assert list(together) == list(alone)


def test_what_is_not_a_category(tmp_path):
    data = cells()
    data.write_h5ad(tmp_path / "a.h5ad")
    sheet = data.obs.assign(name=data.obs_names + "x").astype({"age": str, "site": str})
    sheet.loc["c1", ["age", "site"]] = ["unknown", "NA"]
    sheet.to_csv(tmp_path / "obs.csv")

    def fault(columns):
        return refused(tmp_path, MODEL, "y=a.h5ad", f"covariates=obs.csv:{columns}")

    assert "'unknown' is not a number" in fault("age")
    assert "another value in every row" in fault("name")
    assert "missing values at 1 of the 60 labels of 'cell': 'c1'" in fault("site")
    bound = bind(tmp_path, MODEL, "y=a.h5ad", "covariates=obs.csv:site", "--drop-incomplete", "cell")
    same(bound["covariates"], indicators(data.obs.drop("c1"), ["site"]))
    times = bind(tmp_path, "mefisto", "y=a.h5ad", "covariates=a.h5ad:obs/plate")["covariates"]
    same(times, data.obs[["plate"]].astype(int))


def test_a_fit_remembers_its_features_and_categories_for_new_samples(famc):
    data, new = cells(), cells(4, seed=1)
    new.obs["site"] = ["Pune", "oslo", "Pune", "Oslo"]
    data.write_h5ad(famc.folder / "a.h5ad")
    new[:, ::-1].copy().write_h5ad(famc.folder / "new.h5ad")
    # A table does not show that the plates' numbers are categories, but the fit knows.
    new.obs.to_csv(famc.folder / "new.csv")
    (famc.folder / "model.fam").write_text(
        MODEL.replace("(known, 1)", "(known + level, 1)").replace("observe", FACTOR)
    )
    (famc.folder / "options.toml").write_text('keep.gene = "a.h5ad:var/chosen"\nmost_variable.gene = 10\n')
    options = ["--data", "covariates=a.h5ad:obs/site,plate", "--labels", "gene=a.h5ad:var/symbol"]
    famc("fit", "model.fam", "--data", "y=a.h5ad", *options, "--config", "options.toml", "--out", "fit")
    genes = famc.table("predict", "fit", "y").columns
    assert len(genes) == 10
    assert set(genes) < set(data.var["symbol"][data.var["chosen"]])
    (famc.folder / "a.h5ad").unlink()

    new.obs["site"] = ["Pune", "Oslo", "Pune", "Oslo"]
    columns = indicators(data.obs, ["site", "plate"]).columns
    indicators(new.obs, ["site", "plate"]).reindex(columns=columns, fill_value=False).to_csv(
        famc.folder / "x.csv"
    )
    new.to_df().set_axis(new.var["symbol"], axis=1)[genes].to_csv(famc.folder / "y.csv")
    by_hand = famc.table("predict", "fit", "y", "--data", "y=y.csv", "--data", "covariates=x.csv")
    command = ["predict", "fit", "y", "--data", "y=new.h5ad", "--data", "covariates=new.csv:plate,site"]
    pd.testing.assert_frame_equal(famc.table(*command), by_hand)

    assert "the fit's own labels" in famc(*command, "--keep", "gene=new.h5ad:var/chosen", status=2).stderr
    new.obs.assign(site="Cork").to_csv(famc.folder / "new.csv")
    assert "'c0' has 'site=Cork', which no sample of the fit had" in famc(*command, status=2).stderr
