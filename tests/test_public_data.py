"""Fits of public data as it was published."""

import json

import numpy as np
import pandas as pd


def test_pmf_grn_finds_hidden_edges_of_bacillus_subtilis(famc, public_data):
    gold = pd.read_csv(public_data / "bsubtilis/gold_standard.tsv.gz", sep="\t", index_col=0)
    hidden = gold.sample(frac=0.2, random_state=0)
    hidden.to_csv(famc.folder / "hidden.tsv", sep="\t")
    prior = gold.drop(hidden.index)
    prior.to_csv(famc.folder / "prior.tsv", sep="\t")
    (0 * hidden + (prior != 0).sum()).to_csv(famc.folder / "degree.tsv", sep="\t")
    expression = public_data / "bsubtilis/expression.tsv.gz"
    famc(
        "fit", "pmf_grn", "--data", f"expression={expression}", "--data", "network=prior.tsv", "--out", "grn"
    )
    edge = famc.table("export", "grn", "edge")
    assert edge.shape == (4218, 239)
    edge.to_csv(famc.folder / "edge.tsv", sep="\t")
    found, degree = (
        json.loads(famc("score", f"{name}.tsv", "hidden.tsv", "--json").stdout)["aupr"]
        for name in ("edge", "degree")
    )
    assert found > 1.5 * degree


def test_cellij_finds_ighv_status_in_cll(famc, public_data):
    folder = public_data / "cll"
    data = ["--data", f"drugs={folder}/drugs.csv.gz", "--data", f"mutations={folder}/mutations.csv.gz"]
    famc("fit", "cellij", *data, "--set", "mutations.likelihood=Binary", "--out", "cll")
    assert json.loads((famc.folder / "cll/summary.json").read_text())["status"] == "converged"
    ighv = pd.read_csv(folder / "mutations.csv.gz", index_col=0).loc["IGHV"]
    z = famc.table("export", "cll", "z")
    assert np.abs(z.loc[:, z.std() > 1e-3].corrwith(ighv)).max() > 0.5
