"""`famc report`, drawn by headless Chromium and compared with famc's own tables."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree
from pathlib import Path
from urllib.parse import unquote

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

MARKUP = '</script><i>&amp;"x"<!--'
SAMPLES = [MARKUP, *(f"s{index}" for index in range(79))]


@pytest.fixture
def browse(tmp_path):
    """What is on the page of a folder, once every menu and button has been used without a fault."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed, so no report is drawn")

    def visit(folder):
        catcher = "<script>pageErrors = []; onerror = (message) => pageErrors.push(message)</script>"
        probe = Path(__file__).with_name("report_probe.js").read_text()
        page = (tmp_path / folder / "report.html").read_text().replace("<body>", "<body>" + catcher, 1)
        (tmp_path / "probed.html").write_text(f"{page}<script>{probe}</script>")
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        # Chromium's sandbox cannot start as root or in most containers, and the page is our own.
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            f"--user-data-dir={tmp_path}/profile",
            *offline,
        ]
        done = subprocess.run(
            [chromium, *flags, "--dump-dom", (tmp_path / "probed.html").as_uri()],
            env=os.environ | {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SESSION", "SYSTEM")},
            capture_output=True,
            text=True,
            timeout=300,
            check=True,
        )
        seen = json.loads(unquote(re.search(r"<body>(%7B.*?)</body>", done.stdout)[1]))
        assert seen["errors"] == []
        assert not seen["broken"]
        assert seen["foreign"] == 0
        assert seen["saved"]
        for text in seen["saved"]:
            assert xml.etree.ElementTree.fromstring(text).tag == "{http://www.w3.org/2000/svg}svg"
        return seen["sections"]

    return visit


@pytest.fixture
def known(famc):
    """Writes y.csv, whose stronger factor is a wave in time and whose other one separates two kinds."""
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"time": np.arange(80) / 10, "kind": [MARKUP, "plain"] * 40}, SAMPLES)
    z = np.c_[3 * np.sin(table["time"]), np.where(table["kind"] == "plain", 1, -1)]
    y = z @ (rng.normal(size=(2, 40)) * (rng.random((2, 40)) < 0.5)) + rng.normal(size=(80, 40)) / 2
    y[:, 0] = 4 * z[:, 0] + rng.normal(size=80)
    y[:8, 20:] = np.nan
    pd.DataFrame(y, SAMPLES, [MARKUP, *(f"g{index}" for index in range(39))]).to_csv(famc.folder / "y.csv")
    table.iloc[::-1].to_csv(famc.folder / "known.csv")
    return table


def embedded(folder):
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_a_fit_shows_its_own_numbers_and_labels_stay_text(famc, known, browse):
    data = ["--data", "rna=y.csv", "--data", "covariates=known.csv:time"]
    famc("fit", "mefisto", *data, "--set", "factor=3", "--set", "inducing=12", "--steps", 500, "--out", "fit")
    weights = famc.table("export", "fit", "rna.w")["factor1"]
    members = {MARKUP: weights.nlargest(9).index[1:], "some": [f"g{index}" for index in range(20, 30)]}
    (famc.folder / "sets.gmt").write_text(
        "".join("\t".join([name, "", *genes]) + "\n" for name, genes in members.items())
    )
    famc("report", "fit", "--annotate", "known.csv:kind", "--sets", "sets.gmt")
    page = browse("fit")

    shares = pd.read_csv(famc.folder / "fit/variance_explained.tsv", sep="\t")["variance_explained_percent"]
    cells = page["Variance explained"]["figures"]["Variance explained by each factor (%)"]["texts"]
    assert [float(cell) for cell in cells[2:4]] == pytest.approx(shares[:2], abs=0.06)

    figures = page["Factor values"]["figures"]
    assert set(figures["Factor 2 against Factor 1"]["tips"]) == set(SAMPLES)
    links = page["Associations"]["figures"]["Variance explained by each annotation (R², %)"]["texts"]
    z = famc.table("export", "fit", "z").loc[SAMPLES]
    r2 = np.corrcoef(z["factor2"], known["kind"] == "plain")[0, 1] ** 2
    assert float(links[links.index("kind") + 2]) == pytest.approx(100 * r2, abs=0.1)
    assert f"2kind{100 * r2:.1f}%" in page["Associations"]["text"]

    best = famc.table("enrich", "fit", "sets.gmt").iloc[0]
    name, height = page["Gene sets"]["figures"]["Gene sets in Factor 1"]["tips"][0].rsplit(": ", 1)
    assert (name, float(height)) == (MARKUP, pytest.approx(-np.log10(best.p), rel=1e-3))

    weights = weights.abs().nlargest(12)
    assert weights.index[0] == MARKUP
    tips = page["Top weights"]["figures"]["Factor 1 in rna"]["tips"]
    assert [tip.rsplit(": ", 1)[0] for tip in tips] == weights.index.tolist()
    assert page["Factors along time"]["figures"]["Factor 1"]["points"] == 80
    assert "5.0%" in page["Inputs"]["text"]


def test_what_has_no_sd_is_drawn_without_an_interval(famc, known, browse):
    data = ["--data", "rna=y.csv", "--data", "covariates=known.csv:time"]
    famc("fit", "mefisto", *data, "--set", "factor=2", "--set", "inducing=8", "--steps", 100, "--out", "fit")
    with h5py.File(famc.folder / "fit/fit.h5", "r+") as file:
        file["posterior/z/log_scale"][...] = np.nan
    famc("report", "fit")
    assert "standard deviations" in browse("fit")["Top weights"]["text"]
    page = (famc.folder / "fit/report.html").read_text()
    page, count = re.subn(r'"sd":[-+.e\d]+', '"sd":null', page)
    assert count > 24
    (famc.folder / "fit/report.html").write_text(page)
    text = browse("fit")["Top weights"]["text"]
    assert "standard deviations" not in text and "±" not in text


def test_a_comparison_is_shown_in_its_order(famc, known, browse):
    famc("compare", "mofa", "--data", "rna=y.csv", "--vary", "factor=1,2", "--steps", 200, "--out", "both")
    famc("report", "both")
    ranking = pd.read_csv(famc.folder / "both/comparison.tsv", sep="\t")
    (figure,) = browse("both")["Ranking"]["figures"].values()
    assert [tip.rsplit(": ", 1)[0] for tip in figure["tips"]] == ranking["candidate"].tolist()
    assert float(figure["tips"][1].split()[-3]) == pytest.approx(ranking["diff"][1], rel=1e-3)
    assert "one fit" in famc("report", "both", "--annotate", "known.csv", status=2).stderr


def test_a_network_has_its_curves_and_edges(famc, browse):
    rng = np.random.default_rng(4)
    gold = pd.DataFrame(rng.random((60, 4)) < 0.2, [f"g{index}" for index in range(60)], list("ABCD")).astype(
        int
    )
    y = rng.lognormal(size=(80, 4)) @ gold.T.to_numpy() + rng.normal(size=(80, 60))
    pd.DataFrame(y, SAMPLES, gold.index).to_csv(famc.folder / "y.csv")
    gold.to_csv(famc.folder / "gold.csv")
    gold[:45].to_csv(famc.folder / "prior.csv")
    data = ["--data", "expression=y.csv", "--data", "network=prior.csv"]
    famc("network", "pmf_grn", *data, "--steps", 60, "--out", "net")
    pd.DataFrame({"level": y[:, 0]}, SAMPLES).to_csv(famc.folder / "known.csv")
    famc("report", "net", "--gold", "gold.csv", "--annotate", "known.csv")
    page = browse("net")
    links = famc.table("associate", "net/fit", "known.csv")
    shown = page["Associations"]["figures"]["Variance explained by each annotation (R², %)"]["texts"]
    assert shown[-5:-1] == list(links.index) == list("ABCD")
    assert f"{100 * links.r2.max():.1f}" in shown
    aupr = json.loads(famc("score", "net/scores.tsv", "gold.csv", "--json").stdout)["aupr"]
    assert f"All genes: {aupr:.3f}" in page["Precision and recall"]["text"]
    assert "The same, by vote" in page["Precision and recall"]["text"]
    assert {"Calibration", "Scores as probabilities"} < set(page["Validation"]["figures"])
    validation = pd.read_csv(famc.folder / "net/evaluation.tsv", sep="\t").iloc[0]
    vote = page["Validation"]["figures"]["Against the baselines, mean of TFs"]["tips"][3]
    assert float(vote.removeprefix("validation: vote: ")) == pytest.approx(validation.vote_tf_aupr, abs=1e-3)
    edges = pd.read_csv(famc.folder / "net/edges.tsv", sep="\t").query("in_prior == 0")
    assert page["Top edges"]["figures"]["Not in the prior"]["tips"][0].startswith(
        f"{edges['tf'].iloc[0]} → {edges['gene'].iloc[0]}:"
    )
    scores = pd.read_csv(famc.folder / "net/scores.tsv", sep="\t", index_col=0).loc[gold.index, gold.columns]
    hits = np.cumsum(gold.to_numpy().ravel()[np.argsort(-scores.to_numpy().ravel())])
    exact = np.c_[hits / hits[-1], hits / np.arange(1, 241)]
    for point in embedded(famc.folder / "net")["fit"]["network"]["curves"][0]["points"]:
        assert np.abs(exact - point).max(axis=1).min() < 1e-3


def test_a_model_without_factors_lists_its_variables(famc, known, browse):
    model = "axis sample\ndata t[sample]\nlatent centre ~ Normal(0, 10)\nobserve t ~ Normal(centre, 1)\n"
    (famc.folder / "mean.fam").write_text(model)
    famc("fit", "mean.fam", "--data", "t=known.csv:time", "--out", "fit")
    famc("report", "fit")
    assert "centre3.9" in browse("fit")["Model and settings"]["text"]


def test_a_large_fit_makes_a_small_page_whose_samples_keep_their_annotations(famc):
    rng = np.random.default_rng(5)
    kind = rng.integers(2, size=100_000)
    values = (6 * np.outer(kind, rng.normal(size=12)) + rng.normal(size=(len(kind), 12))).astype("float32")
    obs = pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b"])[kind])}, np.arange(len(kind)).astype(str))
    anndata.AnnData(values, obs).write_h5ad(famc.folder / "cells.h5ad")
    famc("fit", "mofa", "--data", "rna=cells.h5ad", "--set", "factor=30", "--steps", 1, "--out", "fit")
    famc("report", "fit", "--annotate", "cells.h5ad")
    assert (famc.folder / "fit/report.html").stat().st_size < 5e6
    (factors,) = embedded(famc.folder / "fit")["fit"]["sets"]
    assert abs(np.corrcoef(factors["scores"][0], factors["annotations"][0]["values"])[0, 1]) > 0.95


def test_what_cannot_be_reported_is_refused(famc, known):
    assert "no folder" in famc("report", "nowhere", status=2).stderr
    famc("fit", "mofa", "--data", "rna=y.csv", "--steps", 5, "--out", "fit")
    pd.concat([known, known[1:2]]).to_csv(famc.folder / "twice.csv")
    assert "'s0' repeats" in famc("report", "fit", "--annotate", "twice.csv", status=2).stderr
    assert "'time'" in famc("report", "fit", "--annotate", "known.csv:tim", status=2).stderr
    assert "network" in famc("report", "fit", "--gold", "y.csv", status=2).stderr
    assert not (famc.folder / "fit/report.html").exists()
