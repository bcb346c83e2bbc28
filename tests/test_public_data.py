"""The README's commands, on public data as it was published."""

import json

import numpy as np
import pandas as pd


def test_pmf_grn_on_bacillus_subtilis(famc, public_data):
    folder = public_data / "bsubtilis"
    data = [
        "--data",
        f"expression={folder}/expression.tsv.gz",
        "--data",
        f"network={folder}/gold_standard.tsv.gz",
    ]
    famc("fit", "pmf_grn", *data, "--out", "grn")
    edge = famc.table("export", "grn", "edge")
    assert edge.shape == (4218, 239)
    assert edge.map(lambda value: 0 <= value <= 1).all(axis=None)
    known = (
        pd.read_csv(folder / "gold_standard.tsv.gz", sep="\t", index_col=0).loc[edge.index, edge.columns] != 0
    )
    assert edge.to_numpy()[known].mean() > 5 * edge.to_numpy()[~known].mean()


def test_cellij_finds_ighv_status_in_cll(famc, public_data):
    folder = public_data / "cll"
    data = ["--data", f"drugs={folder}/drugs.csv.gz", "--data", f"mutations={folder}/mutations.csv.gz"]
    famc("fit", "cellij", *data, "--set", "mutations.likelihood=Binary", "--out", "cll")
    assert json.loads((famc.folder / "cll/summary.json").read_text())["status"] == "converged"
    ighv = pd.read_csv(folder / "mutations.csv.gz", index_col=0).loc["IGHV"]
    z = famc.table("export", "cll", "z")
    assert np.abs(z.loc[:, z.std() > 1e-3].corrwith(ighv)).max() > 0.5
