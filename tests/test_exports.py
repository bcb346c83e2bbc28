"""`famc export --format`, opened with anndata, mudata and mofax and compared by label."""

import anndata
import h5py
import mofax
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings(
    "error:.*not created by muon", "ignore::FutureWarning", "ignore:.*names are (not unique|intersecting)"
)

SAMPLES = [f"s{index}" for index in range(60)]


def planted(rng, z, features):
    values = 5 + 3 * (z @ rng.normal(size=(z.shape[1], len(features))) + rng.normal(size=(60, len(features))))
    return pd.DataFrame(values, SAMPLES, features).astype("float32")


@pytest.fixture
def study(famc):
    """Two views that share a feature's name. One lacks ten samples, has gaps and is in another order."""
    rng = np.random.default_rng(1)
    z = rng.normal(size=(60, 2))
    rna = planted(rng, z, [f"g{index}" for index in range(30)])
    drugs = planted(rng, z, ["g0", *(f"d{index}" for index in range(11))])
    drugs = drugs.mask(rng.random(drugs.shape) < 0.1).iloc[:9:-1]
    known = pd.DataFrame({"age": np.arange(60.0), "site": ["b", "a", "a"] * 20}, SAMPLES)
    rna.to_csv(famc.folder / "rna.csv")
    drugs.to_csv(famc.folder / "drugs.csv")
    known.iloc[::-1].to_csv(famc.folder / "all.csv")
    known.iloc[:4:-1].to_csv(famc.folder / "some.csv")

    def fit(model, *more):
        data = ["--data", "rna=rna.csv", "--data", "drugs=drugs.csv", *more]
        famc("fit", model, *data, "--set", "factor=3", "--steps", 300, "--out", "fit")
        return {"rna": rna, "drugs": drugs}, known

    return fit


def test_h5mu_holds_the_data_the_factors_and_the_settings(famc, study):
    views, known = study("cellij")
    done = famc("export", "fit", "--format", "h5mu", "--to", "a.h5mu", "--annotate", "some.csv")
    assert "covers 55 of the 60" in done.stderr
    saved = mudata.read_h5mu(famc.folder / "a.h5mu")
    assert list(saved.mod) == ["rna", "drugs"]
    assert_allclose(saved.obsm["X_famc"], famc.table("export", "fit", "z").loc[saved.obs_names], rtol=1e-5)
    sds = famc.table("export", "fit", "z", "--stat", "sd")
    assert_allclose(saved.obsm["X_famc_sd"], sds.loc[saved.obs_names], rtol=1e-5)
    for name, view in views.items():
        pd.testing.assert_frame_equal(saved[name].to_df().loc[view.index], view, check_index_type=False)
        assert saved[name].n_obs == len(view)
        weights = famc.table("export", "fit", f"{name}.w").loc[view.columns]
        assert_allclose(saved[name].varm["LFs"], weights, rtol=1e-4, atol=1e-7)
        assert_allclose(saved.varm["LFs"][saved.varm[name].ravel()], weights, rtol=1e-4, atol=1e-7)
    assert_allclose(saved.obs["age"].loc[SAMPLES], known["age"].where(known["age"] >= 5))
    assert saved.obs["site"].loc[SAMPLES[5:]].tolist() == known["site"].tolist()[5:]
    assert saved.uns["famc"]["options"]["factor"] == "3"
    assert saved.uns["famc"]["active"].tolist() == [True, True, False]
    saved.write(famc.folder / "again.h5mu")
    assert "60 sample x 30" in famc("check", "cellij", "--data", "view=a.h5mu").stdout

    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    stacked = anndata.read_h5ad(famc.folder / "a.h5ad")
    assert stacked.var_names[[0, 30]].tolist() == ["rna:g0", "drugs:g0"]
    assert_allclose(stacked.varm["LFs"], saved.varm["LFs"])
    assert stacked.var["view"].tolist() == ["rna"] * 30 + ["drugs"] * 12


def test_h5ad_keeps_sparse_data_odd_labels_and_a_network(famc):
    rng = np.random.default_rng(2)
    genes = ["α β", 'say "x"', "a/b", "x" * 200, *(f"g{index}" for index in range(96))]
    counts = pd.DataFrame(rng.poisson(0.1, (60, 100)).astype("float32"), SAMPLES, genes)
    counts.iloc[3, 7] = counts.iloc[5] = np.nan
    counts.to_csv(famc.folder / "counts.csv")
    pd.DataFrame(rng.random((100, 3)) < 0.2, genes, ["A", "B", "C"]).astype(int).to_csv(
        famc.folder / "prior.csv"
    )
    data = ["--data", "expression=counts.csv", "--data", "network=prior.csv"]
    famc("fit", "pmf_grn", *data, "--steps", 20, "--out", "fit")
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    saved = anndata.read_h5ad(famc.folder / "a.h5ad")
    assert scipy.sparse.issparse(saved.X)
    assert_allclose(saved.to_df().loc[SAMPLES, genes], counts)
    edges = famc.table("export", "fit", "edge")
    assert_allclose(saved.varm["famc_edge"].loc[genes, edges.columns], edges.loc[genes], rtol=1e-4)
    assert_allclose(saved.obs["famc_depth"], famc.table("export", "fit", "depth").iloc[:, 0], rtol=1e-4)
    assert list(saved.uns["famc"]["factors"]) == ["A", "B", "C"]
    assert "not ASCII" in famc("export", "fit", "--format", "mofa", "--to", "a.hdf5").stderr


@pytest.mark.parametrize("model", [["mofa"], ["mofa_plus", "--data", "group=all.csv:site"]])
def test_mofax_finds_factors_that_explain_the_data_as_the_file_says(famc, study, model):
    views, known = study(*model)
    famc("export", "fit", "--format", "mofa", "--to", "a.hdf5", "--annotate", "all.csv:age")
    saved = mofax.mofa_model(famc.folder / "a.hdf5")
    groups = known["site"] if len(model) > 1 else pd.Series("group1", SAMPLES)
    assert saved.groups == sorted(set(groups))
    assert saved.views == ["rna", "drugs"]
    z = saved.get_factors(df=True).loc[SAMPLES]
    assert_allclose(z, famc.table("export", "fit", "z").loc[SAMPLES], rtol=1e-5)
    assert_allclose(saved.samples_metadata["age"].loc[SAMPLES], known["age"])
    stated = saved.get_variance_explained().set_index(["View", "Group", "Factor"])["R2"]
    for name, view in views.items():
        w = saved.get_weights(views=name, df=True).loc[view.columns]
        for group in saved.groups:
            rows = saved.samples[group]
            data = view.reindex(rows).astype(float)
            assert_allclose(saved.data[name][group], data - data.mean(), atol=1e-4)
            assert_allclose(saved.model["intercepts"][name][group], data.mean(), atol=1e-4)
            for factor in z:
                rest = data - np.outer(z.loc[rows, factor], w[factor])
                share = 1 - np.nansum((rest - rest.mean()) ** 2) / np.nansum((data - data.mean()) ** 2)
                assert stated[name, group, factor] == pytest.approx(100 * share, abs=0.05)
    saved.close()


def test_repeated_samples_stay_one_row_each(famc):
    names = ["a", "b", "a-1"] * 20
    data = planted(np.random.default_rng(3), np.ones((60, 1)), list("pqrs")).set_axis(names)
    data.to_csv(famc.folder / "y.csv")
    famc("fit", "mofa", "--data", "rna=y.csv", "--steps", 5, "--out", "fit")
    done = famc("export", "fit", "--format", "h5mu", "--to", "a.h5mu", "--annotate", "y.csv:q")
    assert "endings" in done.stderr
    saved = mudata.read_h5mu(famc.folder / "a.h5mu")
    assert saved.obs_names[:5].tolist() == ["a", "b", "a-1", "a-2", "b-1"]
    assert_allclose(saved.obsm["X_famc"], famc.table("export", "fit", "z"), rtol=1e-5)
    assert_allclose(saved.obs["q"], data["q"])


def test_mofax_gets_the_covariates_and_the_smoothness_in_their_units(famc, study):
    _, known = study("mefisto", "--data", "covariates=all.csv:age", "--set", "inducing=8")
    famc("export", "fit", "--format", "mofa", "--to", "a.hdf5")
    saved = mofax.mofa_model(famc.folder / "a.hdf5")
    for column in ("age", "age_transformed"):
        assert_allclose(saved.covariates.loc[SAMPLES, column], known["age"])
    assert saved.options["smooth"]["warping"] == b"False"
    lengths, shares = (famc.table("export", "fit", name)[name] for name in ("length", "smooth"))
    assert_allclose(saved.training_stats["length_scales"], lengths * known["age"].std(ddof=0), rtol=1e-5)
    assert_allclose(saved.training_stats["scales"], shares, rtol=1e-5)
    saved.close()

    text = famc("models", "mefisto").stdout
    assert "rescaled(covariates, sample)" in text
    (famc.folder / "raw.fam").write_text(text.replace("rescaled(covariates, sample)", "covariates"))
    study("raw.fam", "--data", "covariates=all.csv:age", "--set", "inducing=8", "--overwrite")
    famc("export", "fit", "--format", "mofa", "--to", "b.hdf5")
    with h5py.File(famc.folder / "b.hdf5") as file:
        assert_allclose(
            file["training_stats/length_scales"], famc.table("export", "fit", "length")["length"], rtol=1e-5
        )


def test_mofa_s_file_has_no_name_twice(famc):
    data = planted(np.random.default_rng(3), np.ones((60, 1)), list("pqps")).set_axis(["a", "b", "a-1"] * 20)
    data.to_csv(famc.folder / "y.csv")
    famc("fit", "mofa", "--data", "rna=y.csv", "--steps", 5, "--out", "fit")
    assert "endings" in famc("export", "fit", "--format", "mofa", "--to", "a.hdf5").stderr
    with h5py.File(famc.folder / "a.hdf5") as file:
        assert file["features/rna"].asstr()[()].tolist() == ["p", "q", "p-1", "s"]
        assert file["samples/group1"].asstr()[:5].tolist() == ["a", "b", "a-1", "a-2", "b-1"]


def annotated(rng, z, genes):
    """An AnnData whose columns are of every type."""
    count = len(genes)
    obs = pd.DataFrame(
        {
            "leiden": pd.Categorical(rng.choice(["2", "0", "11", None], 60), ["0", "2", "5", "11"]),
            "grade": pd.Categorical(rng.choice(["low", "high"], 60), ["low", "high"], ordered=True),
            "barcode": [f"AC{index}α" for index in range(60)],
            "reads": rng.integers(10**9, 10**10, 60),
            "time": np.where(rng.random(60) < 0.2, np.nan, 1.7e9 + rng.random(60)),
            "share": rng.random(60).astype("float32"),
            "visits": pd.array([None, 1, 2] * 20, "Int64"),
            "smokes": pd.array([True, None, False] * 20, "boolean"),
        },
        SAMPLES,
    )
    var = pd.DataFrame({"symbol": [f"S{gene}" for gene in genes], "variable": rng.random(count) < 0.5}, genes)
    return anndata.AnnData(planted(rng, z, genes).to_numpy(), obs, var)


def assert_carried(exported, given):
    pd.testing.assert_frame_equal(
        exported.loc[given.index, given.columns], given, check_index_type=False, check_exact=True
    )


def test_h5ad_carries_obs_and_var_once_the_input_has_gone(famc):
    rng = np.random.default_rng(4)
    annotated(rng, rng.normal(size=(60, 2)), [f"g{index}" for index in range(20)]).write_h5ad(
        famc.folder / "cells.h5ad", compression="lzf"
    )
    cells = anndata.read_h5ad(famc.folder / "cells.h5ad")
    famc("fit", "mofa", "--data", "rna=cells.h5ad", "--set", "factor=3", "--steps", 50, "--out", "fit")
    (famc.folder / "cells.h5ad").unlink()
    pd.DataFrame({"reads": np.arange(60.0)}, SAMPLES).to_csv(famc.folder / "other.csv")
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    saved = anndata.read_h5ad(famc.folder / "a.h5ad")
    assert_carried(saved.obs, cells.obs)
    assert_carried(saved.var, cells.var)
    assert_allclose(
        saved.obsm["X_famc_scaled"],
        saved.obsm["X_famc"] * np.linalg.norm(saved.varm["LFs"], axis=0),
        rtol=1e-5,
    )

    famc("export", "fit", "--format", "h5ad", "--to", "b.h5ad", "--annotate", "other.csv")
    both = anndata.read_h5ad(famc.folder / "b.h5ad").obs
    assert (list(both["reads"]), list(both["rna:reads"])) == (list(range(60)), list(cells.obs["reads"]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["pbmc68k_legacy", "anndata_0.7.8_random", "visium_csr"])
def test_h5ad_carries_the_columns_of_older_files(famc, public_data, name):
    source = public_data / f"formats/{name}.h5ad"
    famc("fit", "mofa", "--data", f"rna={source}", "--set", "factor=2", "--steps", 1, "--out", "fit")
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    saved, given = (anndata.read_h5ad(path) for path in (famc.folder / "a.h5ad", source))
    assert given.obs.shape[1] > 0
    for ours, theirs in ((saved.obs, given.obs), (saved.var, given.var)):
        for column in theirs:
            assert ours[column].astype(str).tolist() == theirs[column].astype(str).tolist(), column


def test_var_follows_the_features_that_were_kept_and_renamed(famc):
    rng = np.random.default_rng(6)
    cells = annotated(rng, rng.normal(size=(60, 2)), [f"g{index}" for index in range(20)])
    cells.write_h5ad(famc.folder / "cells.h5ad")
    chosen = ["--keep", "feature=cells.h5ad:var/variable", "--labels", "feature=cells.h5ad:var/symbol"]
    famc("fit", "mofa", "--data", "rna=cells.h5ad", *chosen, "--steps", 5, "--out", "fit")
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    var = anndata.read_h5ad(famc.folder / "a.h5ad").var
    assert list(var.index) == list(var["symbol"]) == list(cells.var["symbol"][cells.var["variable"]])


def test_h5mu_carries_the_columns_of_each_modality_and_the_shared_ones(famc):
    rng = np.random.default_rng(5)
    z = rng.normal(size=(60, 2))
    rna = annotated(rng, z, [f"g{index}" for index in range(20)])[:50].copy()
    drugs = annotated(rng, z, [f"d{index}" for index in range(8)])[:9:-1].copy()
    study = mudata.MuData({"rna": rna, "drugs": drugs})
    study.obs["age"] = np.arange(60.0)
    study.write(famc.folder / "study.h5mu")
    study = mudata.read_h5mu(famc.folder / "study.h5mu")
    famc("fit", "mofa", "--data", "view=study.h5mu", "--set", "factor=3", "--steps", 50, "--out", "fit")
    famc("export", "fit", "--format", "h5mu", "--to", "a.h5mu")
    saved = mudata.read_h5mu(famc.folder / "a.h5mu")
    assert_carried(saved.obs, study.obs[["age"]])
    for name in study.mod:
        assert_carried(saved[name].obs, study[name].obs)
        assert_carried(saved[name].var, study[name].var)

    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    stacked = anndata.read_h5ad(famc.folder / "a.h5ad")
    assert_carried(stacked.var, pd.concat([study["rna"].var, study["drugs"].var]))
    assert list(stacked.obs["barcode"][SAMPLES]) == [f"AC{index}α" for index in range(60)]
    for name, column in [("rna", "reads"), ("drugs", "drugs:reads")]:
        assert list(stacked.obs[column][study[name].obs_names]) == list(study[name].obs["reads"])


def test_an_export_replaces_nothing_unasked(famc, study):
    study("mofa")
    before = (famc.folder / "rna.csv").read_bytes()
    export = ["export", "fit", "--format", "h5ad", "--to"]
    assert "--overwrite" in famc(*export, "rna.csv", status=2).stderr
    assert "the fit itself" in famc(*export, "fit/fit.h5", "--overwrite", status=2).stderr
    assert "no folder" in famc(*export, "nowhere/a.h5ad", status=2).stderr
    (famc.folder / "other.csv").write_text("id,age\nT0,1\nT1,2\n")
    refusal = famc(*export, "rna.csv", "--overwrite", "--annotate", "other.csv", status=2).stderr
    assert "'T0'" in refusal and "'s0'" in refusal
    assert (famc.folder / "rna.csv").read_bytes() == before
    assert "--to" in famc("export", "fit", "--format", "h5ad", status=2).stderr
    famc(*export, "rna.csv", "--overwrite")
    assert h5py.is_hdf5(famc.folder / "rna.csv")
