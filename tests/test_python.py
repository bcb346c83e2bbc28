"""The Python package, against the command and against what was planted."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import anndata
import h5py
import matplotlib
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray

import famc as fc  # the fixture `famc` is the command

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "error::famc.FitWarning")

CELLS = [f"c{index}" for index in range(80)]
GENES = [f"g{index}" for index in range(60)]
FEW = {"factor": 3}
SHORT = {"steps": 30, "threads": 1}
GROUP_MEANS = """
axis sample, batch
data y[sample]
data group[sample] : batch
latent level[batch] ~ Normal(0, 100)
observe y ~ Normal(level[batch = group], 1)
"""
REGRESSION = """
axis sample, covariate
data y[sample]
data x[sample, covariate]
latent slope[covariate] ~ Normal(0, 100)
observe y ~ Normal(sum(covariate, x * slope), 0.1)
"""


class Study:
    """Two factors. The first raises the first 20 genes, and is that of the cells' `kind`."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.z = rng.normal(size=(80, 2))
        weights = np.zeros((2, 60))
        weights[0, :20], weights[1, 20:35] = 2, 1
        self.signal = self.z @ weights
        obs = pd.DataFrame({"kind": pd.Categorical(np.where(self.z[:, 0] > 0, "high", "low"))}, CELLS)
        obs["donor"] = pd.Categorical(rng.choice(np.arange(10) * 7 + 100, 80))
        obs["age"] = rng.normal(size=80)
        var = pd.DataFrame(
            {"symbol": [name.upper() + "X" for name in GENES], "good": np.arange(60) % 6 != 5}, GENES
        )
        self.rna = anndata.AnnData(
            (self.signal + 0.5 * rng.normal(size=(80, 60))).astype(np.float32), obs, var
        )
        self.rna.layers["counts"] = scipy.sparse.csr_matrix(
            rng.poisson(0.1 * np.exp(self.signal / 3)).astype(np.float32)
        )
        drugs = (self.z @ rng.normal(size=(2, 12)) + 0.3 * rng.normal(size=(80, 12))).astype(np.float32)
        self.all_drugs = pd.DataFrame(drugs, CELLS, [f"d{index}" for index in range(12)])
        self.drugs = self.all_drugs.iloc[:9:-1].copy()
        self.drugs.iloc[0, 0] = np.nan
        self.data = {"rna": self.rna, "drugs": self.drugs}

    def write(self, folder):
        self.rna.write_h5ad(folder / "rna.h5ad")
        self.drugs.to_csv(folder / "drugs.csv")
        return ["--data", "rna=rna.h5ad", "--data", "drugs=drugs.csv", "--set", "factor=3"]


@pytest.fixture
def study():
    return Study()


@pytest.fixture(scope="module")
def fit():
    return fc.fit("mofa", Study().data, set=FEW, seed=3)


def assert_same_bits(frame, printed):
    assert list(frame.index) == list(printed.index) and list(frame.columns) == list(printed.columns)
    np.testing.assert_array_equal(frame.to_numpy(), printed.to_numpy(np.float32))


def assert_same_table(frame, text):
    printed = pd.read_csv(io.StringIO(text), sep="\t")
    pd.testing.assert_frame_equal(frame, printed, check_dtype=False, rtol=1e-2, atol=0)


def test_a_fit_has_the_commands_bits_and_either_reads_the_others_folder(famc, study, fit):
    famc("fit", "mofa", *study.write(famc.folder), "--seed", 3, "--out", "theirs")
    assert_same_bits(fit.mean("z"), famc.table("export", "theirs", "z"))
    assert_same_bits(fit.sd("rna.w"), famc.table("export", "theirs", "rna.w", "--stat", "sd"))
    assert_same_bits(fit.predict("drugs", "sd"), famc.table("predict", "theirs", "drugs", "--stat", "sd"))
    summary = json.loads((famc.folder / "theirs/summary.json").read_text())
    assert fit.summary.keys() == summary.keys()
    assert all(fit.summary[key] == summary[key] for key in ("status", "steps", "elbo", "factors", "options"))

    fit.save(famc.folder / "ours")
    assert_same_bits(fit.factors(), famc.table("export", "ours", "z"))
    with pytest.raises(fc.Error, match="overwrite=True"):
        fit.save(famc.folder / "ours")
    loaded = fc.load(famc.folder / "theirs")
    assert loaded.summary == summary and loaded.mean("z").equals(fit.mean("z"))
    assert fc.load(famc.folder / "theirs/fit.h5").variance_explained.shape == (2, 2)


def test_every_form_of_a_matrix_gives_the_commands_fit(famc, study):
    # The labels of a bare array, since labels seed a fit's start.
    cells, genes = study.rna.obs_names, study.rna.var_names = (
        list(map(str, range(80))),
        list(map(str, range(60))),
    )
    counts = study.rna.layers["counts"]
    only = anndata.AnnData(counts, study.rna.obs, study.rna.var)
    only.write_h5ad(famc.folder / "counts.h5ad")
    famc("fit", "glm_pca", "--data", "counts=counts.h5ad", "--set", "factor=3", "--steps", 30, "--out", "fit")
    expected = famc.table("export", "fit", "z").to_numpy(np.float32)
    wide = scipy.sparse.csr_array(counts, dtype=np.int64)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    backed = anndata.read_h5ad(famc.folder / "counts.h5ad", backed="r")
    forms = [
        only,
        (study.rna, "layers/counts"),
        (mudata.MuData({"rna": study.rna}), "rna/layers/counts"),
        famc.folder / "counts.h5ad",
        backed,
        backed[:, :],
        counts.tocsc(),
        wide,
        np.asfortranarray(counts.toarray(), np.float64),
        only.to_df().astype("Int64"),
        xarray.DataArray(counts.toarray(), [("cell", cells), ("gene", genes)]),
    ]
    for form in forms:
        found = fc.fit("glm_pca", {"counts": form}, set=FEW, **SHORT)
        np.testing.assert_array_equal(found.mean("z"), expected, str(type(form)))
        assert (found.summary["inputs"][0]["source"] == str(backed.filename)) == (
            form is backed or form is forms[3]
        )
    turned = fc.fit("glm_pca", {"counts": only.to_df().T}, set=FEW, transpose={"counts": True}, **SHORT)
    np.testing.assert_array_equal(turned.mean("z"), expected)

    backed.var_names = list(backed.var["symbol"])
    assert fc.fit("glm_pca", {"counts": backed}, set=FEW, **SHORT).mean("w").index[0] == "G0X"


def test_a_mudata_gives_a_view_for_each_modality(study, fit):
    both = mudata.MuData({"rna": study.rna, "drugs": anndata.AnnData(study.drugs)})
    assert fc.fit("mofa", both, set=FEW, seed=3).mean("z").equals(fit.mean("z"))


def test_a_backed_mudata_is_read_from_its_file(study, fit, tmp_path):
    file = tmp_path / "both.h5mu"
    mudata.MuData({"rna": study.rna, "drugs": anndata.AnnData(study.drugs)}).write_h5mu(file)
    found = fc.fit("mofa", mudata.read_h5mu(file, backed="r"), set=FEW, seed=3)
    assert found.mean("z").equals(fit.mean("z")) and found.summary["inputs"][0]["source"] == f"{file}:rna"


def test_numpys_numbers_are_numbers(study):
    for count in (np.int64(2), np.float32(2)):
        assert fc.check("mofa", study.data, set={"factor": count}).options["factor"] == "2"


def test_a_tilde_is_the_home_folder(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    study.write(tmp_path)
    found = fc.fit("mofa", {"rna": "~/rna.h5ad"}, set=FEW, out="~/out", **SHORT)
    found.save("~/saved")
    found.export("~/fit.h5ad", "h5ad")
    fc.report("~/out").save("~/report.html")
    assert fc.load("~/saved").summary["inputs"][0]["source"] == str(tmp_path / "rna.h5ad")
    assert {"out", "saved", "fit.h5ad", "report.html"} < set(os.listdir())


def test_the_callers_matrix_is_left_alone_and_may_change_after_the_fit(study, tmp_path):
    for matrix, entries in [
        (study.rna.X, study.rna.X),
        (study.rna.layers["counts"], study.rna.layers["counts"].data),
    ]:
        before = entries.copy()
        found = fc.fit("mofa", {"rna": matrix}, set=FEW, **SHORT)
        np.testing.assert_array_equal(entries, before)
        predicted = found.predict("rna")
        entries += 100
        assert found.predict("rna").equals(predicted)


def test_whole_numbers_are_groups_or_quantities_as_the_model_says():
    # As float32, these two numbers are one.
    group = pd.Series([20240100, 20240101] * 40, CELLS)
    y = pd.Series([1, 5] * 40, CELLS)
    level = fc.fit(GROUP_MEANS, {"y": y, "group": group[::-1]}).mean("level")
    assert level.to_dict() == pytest.approx({"20240100": 1, "20240101": 5}, abs=0.01)
    by_position = fc.fit(GROUP_MEANS, {"y": y.to_numpy(), "group": np.array(["a", "b"] * 40)})
    assert by_position.mean("level").to_dict() == pytest.approx({"a": 1, "b": 5}, abs=0.01)
    with pytest.raises(fc.Error, match="have no labels"):
        fc.check(GROUP_MEANS, {"y": y, "group": group.to_numpy()})


def test_columns_may_differ_in_type_and_rs_integer_na_is_missing():
    model = "axis a, b\ndata y[a, b]\nlatent mean[b] ~ Normal(0, 100)\nobserve y ~ Normal(mean, 1)"
    whole = np.array([2, -(2**31), 4, 3], np.int32)
    frame = pd.DataFrame({"whole": whole, "truth": [True, False] * 2, "real": [1.5] * 4})
    np.testing.assert_allclose(fc.fit(model, {"y": frame}).mean("mean"), [3, 0.5, 1.5], atol=0.02)
    np.testing.assert_allclose(fc.fit(model, {"y": np.c_[whole, whole]}).mean("mean"), [3, 3], atol=0.02)
    level = fc.fit(GROUP_MEANS, {"y": frame["whole"], "group": frame["truth"].astype(str)}).mean("level")
    np.testing.assert_allclose(level, [3, 3], atol=0.02)


def test_covariates_may_be_categories_and_parts_of_one_object_may_repeat_labels(study):
    obs = study.rna.obs
    obs["y"] = 2 * obs["age"] + 3 * (obs["kind"] == "low") + 1 * (obs["kind"] == "high")
    design = np.c_[obs["age"], obs["kind"] == "high", obs["kind"] == "low"]
    study.rna.obs_names = ["same"] * 80
    found = fc.fit(REGRESSION, {"y": (study.rna, "obs/y"), "x": (study.rna, "obs/age,kind")})
    assert found.mean("slope")["age"] == pytest.approx(np.linalg.lstsq(design, obs["y"])[0][0], abs=0.01)
    np.testing.assert_allclose(found.predict("y"), obs["y"], atol=0.02)


def test_the_guide_is_chosen_as_the_command_chooses_it(famc, study):
    joint = fc.explain("mofa", study.data, set=FEW, guide="joint")
    assert joint == famc("explain", "mofa", *study.write(famc.folder), "--guide", "joint").stdout
    assert joint != fc.explain("mofa", study.data, set=FEW, guide="independent")
    for function in (fc.fit, fc.check):
        with pytest.raises(fc.Error, match='guide="both": the choices are'):
            function("mofa", study.data, guide="both")


def test_results_have_a_type_for_each_number_of_axes():
    model = """
    axis a, b, c
    data y[a, b, c]
    data shift
    latent one ~ Normal(0, 100)
    observe y ~ Normal(one + shift, 1)
    let same[a, b, c] = y + one
    """
    y = xarray.DataArray(
        np.arange(24.0).reshape(2, 3, 4), [("a", ["p", "q"]), ("b", list("xyz")), ("c", list("klmn"))]
    )
    found = fc.fit(model, {"y": y, "shift": 1.5})
    assert found.mean("one") == pytest.approx(10, abs=0.01) and isinstance(found.sd("one"), float)
    xarray.testing.assert_allclose(found.mean("same"), y + 10, atol=0.01)
    assert found.variance_explained.empty and "converged" in repr(found)


def test_meanings_are_the_commands(famc, study, fit):
    fit.save(famc.folder / "fit")
    study.write(famc.folder)
    (famc.folder / "sets.gmt").write_text("\t".join(["first", "", *GENES[:20]]) + "\n")
    assert_same_table(fit.top(3), famc("top", "fit", "--count", 3).stdout)
    assert_same_table(fit.enrich({"first": GENES[:20]}), famc("enrich", "fit", "sets.gmt").stdout)
    printed = famc("associate", "fit", "rna.h5ad").stdout
    assert_same_table(fit.associate(study.rna), printed)
    assert_same_table(fit.associate(study.rna.obs[::-1].reset_index()), printed)
    assert fit.associate(study.rna.obs["kind"]).set_index("factor")["r2"]["factor1"] > 0.5


def test_new_samples_are_placed(study, fit):
    placed = fit.place({"rna": study.rna[:10]})
    assert (
        np.corrcoef(placed.predict("drugs").to_numpy().ravel(), study.all_drugs[:10].to_numpy().ravel())[0, 1]
        > 0.9
    )
    np.testing.assert_allclose(placed.factors(), fit.mean("z")[:10], atol=0.1)
    assert list(placed.mean("z").index) == CELLS[:10]
    with pytest.raises(fc.Error, match="new samples"):
        placed.top()
    with pytest.raises(fc.Error, match="new samples"):
        _ = placed.variance_explained
    without_drugs = mudata.MuData({"rna": study.rna, "drugs": anndata.AnnData(study.drugs)})[:10]
    assert fit.place(without_drugs).factors().equals(placed.factors())


def test_annotate_writes_what_an_export_holds(study, fit, tmp_path):
    fit.export(tmp_path / "fit.h5mu", "h5mu")
    exported = mudata.read_h5mu(tmp_path / "fit.h5mu")
    both = mudata.MuData({"drugs": anndata.AnnData(study.drugs), "rna": study.rna})
    fit.annotate(both)
    rows, columns = (
        exported.obs_names.get_indexer(both.obs_names),
        exported.var_names.get_indexer(both.var_names),
    )
    for key in ("X_famc", "X_famc_sd", "X_famc_scaled"):
        np.testing.assert_array_equal(both.obsm[key], exported.obsm[key][rows])
    np.testing.assert_array_equal(both.varm["LFs"], exported.varm["LFs"][columns])
    np.testing.assert_array_equal(both["rna"].varm["LFs_sd"], exported["rna"].varm["LFs_sd"])
    assert both.uns["famc"].keys() == exported.uns["famc"].keys()
    assert both.uns["famc"]["total_variance_explained"] == pytest.approx(
        exported.uns["famc"]["total_variance_explained"]
    )
    both.write_h5mu(tmp_path / "annotated.h5mu")


def test_annotate_matches_by_name_whatever_was_kept_or_renamed(study):
    rna = study.rna
    choices = {"keep": {"feature": rna.var["good"]}, "labels": {"feature": rna.var["symbol"]}}
    found = fc.fit("mofa", {"rna": rna[5:]}, set=FEW, **choices, **SHORT)
    turned = rna[::-1, ::-1].copy()
    found.annotate(turned)
    np.testing.assert_array_equal(turned.obsm["X_famc"], found.mean("z").reindex(turned.obs_names))
    np.testing.assert_array_equal(
        turned.varm["LFs"], found.mean("rna.w").reindex(turned.var["symbol"]).fillna(0)
    )
    assert np.isnan(turned.obsm["X_famc"][-5:]).all() and (turned.varm["LFs"] == 0).all(axis=1).sum() == 10
    turned.obs_names = [f"other{index}" for index in range(80)]
    with pytest.raises(fc.Error, match="not the fit's samples"):
        found.annotate(turned)


def test_a_comparison_is_the_commands(famc, study):
    data = study.write(famc.folder)[:4]
    famc("compare", "cellij", "mofa", *data, "--vary", "factor=1,2", "--steps", 100, "--out", "theirs")
    table = fc.compare(
        ["cellij", "mofa"], study.data, vary={"factor": [1, 2]}, steps=100, out=famc.folder / "ours"
    )
    printed = pd.read_csv(famc.folder / "theirs/comparison.tsv", sep="\t")
    assert list(table.columns) == list(printed.columns) and list(table["candidate"]) == list(
        printed["candidate"]
    )
    np.testing.assert_allclose(table["heldout_lpd"], printed["heldout_lpd"], rtol=1e-7)
    assert [label.get_text() for label in fc.plot.comparison(table).get_yticklabels()] == list(
        table["candidate"]
    )
    assert "mofa factor=2" in fc.report(famc.folder / "ours").html


def test_a_network_is_the_commands(famc, study):
    edges = pd.DataFrame(
        {"source": ["A"] * 15 + ["B"] * 10, "target": GENES[:15] + GENES[20:30], "weight": 1}
    )
    edges.to_csv(famc.folder / "prior.csv", index=False)
    study.write(famc.folder)
    data = ["--data", "expression=rna.h5ad", "--data", "network=prior.csv", "--groups", "operons.csv"]
    operons = pd.Series([f"o{index // 3}" for index in range(60)], GENES, name="operon")
    operons.to_csv(famc.folder / "operons.csv")
    famc("network", "grn", *data, "--steps", 60, "--out", "theirs")
    found = fc.network("grn", {"expression": study.rna, "network": edges}, groups=operons, steps=60)
    printed = pd.read_csv(famc.folder / "theirs/evaluation.tsv", sep="\t")
    np.testing.assert_allclose(found.evaluation["aupr"], printed["aupr"], rtol=1e-2)
    np.testing.assert_allclose(
        found.scores, pd.read_csv(famc.folder / "theirs/scores.tsv", sep="\t", index_col=0), rtol=1e-3
    )
    assert list(found.edges.columns) == list(pd.read_csv(famc.folder / "theirs/edges.tsv", sep="\t").columns)
    assert found.fits[0].mean("activity").shape == (80, 2)
    printed = json.loads(
        famc("score", "theirs/scores.tsv", "prior.csv", "--prior", "prior.csv", "--json").stdout
    )
    assert fc.score(found.scores, edges, prior=edges) == pytest.approx(printed, rel=1e-3)

    halves = {"expression": [study.rna[:40], study.rna[40:]], "network": edges}
    fits = fc.network("grn", halves, steps=20, out=famc.folder / "ours").fits
    assert [one.mean("activity").index[0] for one in fits] == ["c0", "c40"]


def test_a_simulation_is_the_commands_and_can_be_checked(famc, capsys):
    sizes = ["--size", "sample=20", "--size", "rna.feature=9"]
    famc("simulate", "mofa", *sizes, "--set", "factor=3", "--seed", 2, "--out", "sim")
    drawn = fc.simulate("mofa", size={"sample": 20, "rna.feature": 9}, set={"factor": 3.0}, seed=2)
    assert_same_bits(drawn.data["rna.y"], pd.read_csv(famc.folder / "sim/rna.y.tsv", sep="\t", index_col=0))
    assert_same_bits(drawn.truth["z"], pd.read_csv(famc.folder / "sim/truth/z.tsv", sep="\t", index_col=0))
    checked = fc.check(fc.source("mofa"), drawn.data)
    assert checked.variables["z"] == ["sample", "factor"] and checked.memory > 0
    assert "a data frame" in capsys.readouterr().out
    assert fc.explain("mofa", drawn.data) == famc("explain", "mofa", "--data", "rna=sim/rna.y.tsv").stdout
    assert all(f"{name:10} {purpose}" in famc("models").stdout for name, purpose in fc.models().items())


def test_a_fit_shows_itself(study, fit):
    assert "converged" in repr(fit) and "80 sample x 60 rna.feature" in repr(fit)
    assert list(fit.variance_explained.columns) == ["rna", "drugs"]
    np.testing.assert_array_equal(
        fc.plot.variance_explained(fit).images[0].get_array(), fit.variance_explained
    )
    kind = study.rna.obs["kind"]
    high = fc.plot.factors(fit, color=kind[::-1]).collections[0].get_offsets()
    assert sorted(high[:, 0]) == sorted(fit.mean("z")["factor1"][kind == "high"])
    np.testing.assert_array_equal(
        fc.plot.factors(fit, color=study.rna.obs["age"]).collections[0].get_array(), study.rna.obs["age"]
    )
    assert {label.get_text() for label in fc.plot.weights(fit, 1, view="rna").get_yticklabels()} < set(
        GENES[:20]
    )
    report = fit.report(annotate=study.rna.obs.rename(columns={"age": '"><b>'}))
    assert "high" in report.html and report._repr_html_().count("<") == 4


@pytest.mark.parametrize("count", [3, 16, 40])
def test_each_group_has_a_colour_of_its_own(fit, count):
    marks = fc.plot.factors(fit, color=[f"type{at % count}" for at in range(80)]).collections
    assert len({tuple(one.get_facecolor()[0]) for one in marks}) == count


def test_a_wrong_argument_of_a_fit_is_named(study, fit):
    with pytest.raises(fc.Error, match=r"^<samples>: none of its rows"):
        fit.associate(study.rna.obs.reset_index(drop=True))
    with pytest.raises(TypeError, match="sets: expected a GMT file"):
        fit.enrich(study.drugs)
    with pytest.raises(TypeError, match="color: expected a series"):
        fc.plot.factors(fit, color="kind")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (
            lambda s: fc.check("axis a\nlatent b[a] ~ Nromal(0, 1)"),
            fc.Error,
            r"(?s)<model>:2:15: .*Nromal\(0, 1\)",
        ),
        (lambda s: fc.fit("glm_pca", {}), fc.Error, r'add data=\{"counts": \.\.\.\}'),
        (lambda s: fc.fit("glm_pca", {"counts": (s.rna, "layers/raw")}), fc.Error, "holds layers/counts"),
        (lambda s: fc.fit("glm_pca", {"counts": s.rna}), fc.Error, "count"),
        (lambda s: fc.fit("mofa", {"rna": s.rna[:0]}), fc.Error, "there are no rows"),
        (
            lambda s: fc.fit(
                "mofa", {"rna": s.rna, "b": s.drugs.rename(index=str.title).add_prefix("x", axis=0)}
            ),
            fc.Error,
            "no label of 'sample'",
        ),
        (lambda s: fc.fit("mofa", s.rna), TypeError, "mapping"),
        (lambda s: fc.fit("mofa", {"rna": np.array([["a", "b"]])}), TypeError, "rna: expected numbers"),
        (lambda s: fc.fit("mofa", s.data, most_variable=20), TypeError, "most_variable: expected a mapping"),
        (lambda s: fc.fit("mofa", {"a": (mudata.MuData({"rna": s.rna}), "b")}), fc.Error, "holds rna, "),
        (lambda s: fc.fit("mofa", s.data, sede=1), TypeError, "no argument 'sede'"),
        (lambda s: fc.fit("mofa", s.data, starts=0), fc.Error, "starts: expected a whole number"),
        (lambda s: fc.fit("mofa", s.data, memory="4G"), fc.Error, "4e9"),
        (lambda s: fc.fit("mofa", s.data, resume=True), fc.Error, "needs a folder"),
        (lambda s: fc.fit("mofa", s.data, max_steps=5), fc.FitWarning, "not converged"),
        (lambda s: fc.compare("mofa", s.data, vary={"factor": 3}), fc.Error, "list of values"),
    ],
)
def test_mistakes_are_told_in_pythons_terms(study, call, kind, words):
    with pytest.raises(kind, match=words):
        call(study)


def test_an_interrupt_returns_the_fit_so_far_which_can_be_resumed(study, tmp_path):
    def interrupt():
        # This thread could not run if the fit held the GIL.
        deadline = time.monotonic() + 60
        while not (tmp_path / "summary.json").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    how = {"set": FEW, "steps": 10**9, "out": tmp_path, "checkpoint_every": 0.2}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for options in ({}, {"resume": True}):
            (tmp_path / "summary.json").unlink(missing_ok=True)
            threading.Thread(target=interrupt).start()
            with pytest.warns(fc.FitWarning, match="interrupted at step") as told:
                found = fc.fit("mofa", study.data, **how, **options)
            assert found.status == "interrupted" and told[0].filename == __file__
            assert "interrupted" in repr(found) and np.isfinite(found.mean("z")).all(axis=None)
            assert found.summary["steps"] == fc.load(tmp_path).summary["steps"] > 0
    finally:
        signal.signal(signal.SIGINT, before)


def test_progress_is_shown_on_a_terminal(study, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "ELBO" in text and "ELBO" not in self.getvalue():
                super().write(text)
                raise KeyboardInterrupt
            return super().write(text)

    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.warns(fc.FitWarning, match="interrupted"):
        fc.fit("mofa", study.data, set=FEW, steps=10**6)
    assert "step " in sys.stderr.getvalue()


def test_h5py_still_writes_lzf_after_famc_has_read_it(tmp_path, study):
    for name in ("first.h5ad", "second.h5ad"):
        study.rna.write_h5ad(tmp_path / name, compression="lzf")
        fc.check("mofa", {"rna": tmp_path / name})
    with h5py.File(tmp_path / "third.h5", "w") as file:
        assert file.create_dataset("a", data=np.zeros(10**5), compression="lzf").id.get_storage_size() < 10**5


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_page_can_be_followed(page, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).resolve().parent.parent / page).read_text()
    names = {"adata": study.rna, "frame": study.drugs}
    for block in re.findall(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        exec(block, names)
    assert abs(np.corrcoef(study.rna.obsm["X_famc"][:, 0], study.z[:, 0])[0, 1]) > 0.9


def test_the_stub_is_that_of_the_module(tmp_path):
    package = Path(fc.__file__).parent
    command = [sys.executable, "-m", "nanobind.stubgen", "-q", "-i", package.parent, "-m", "famc._core", "-o"]
    subprocess.run([*command, tmp_path / "_core.pyi"], check=True)
    same = (tmp_path / "_core.pyi").read_text() == (package / "_core.pyi").read_text()
    assert same, f"copy {tmp_path / '_core.pyi'} to runtime/python/famc"
