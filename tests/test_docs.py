"""Runs the examples of the docs, on small generated files with the names and layouts of the public ones."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def write_stand_ins(folder):
    rng = np.random.default_rng(0)
    patients = [f"H{index}" for index in range(40)]
    z = rng.normal(size=(2, 40))

    def view(prefix, size):
        values = rng.normal(size=(size, 2)) @ z + rng.normal(size=(size, 40))
        return pd.DataFrame(values, [f"{prefix}{index}" for index in range(size)], patients)

    view("D", 20).to_csv(folder / "cll_drugs.csv")
    (view("M", 8) > 0).astype(int).to_csv(folder / "cll_mutations.csv")
    known = pd.DataFrame({"IGHV": np.where(z[0] > 0, "M", "U")}, patients)
    known.to_csv(folder / "cll_metadata.csv")
    known.to_csv(folder / "samples.tsv", sep="\t")
    (folder / "sets.gmt").write_text("\t".join(["first", "", *(f"D{index}" for index in range(8))]) + "\n")
    genes = view("G", 60)
    gold = pd.DataFrame(rng.random((60, 3)) < 0.3, genes.index, ["A", "B", "C"]).astype(int)
    genes.to_csv(folder / "expression.tsv.gz", sep="\t")
    gold.to_csv(folder / "gold_standard.tsv.gz", sep="\t")
    for name in ("mrna", "mirna", "protein"):
        view(name, 10).T.to_csv(folder / f"{name}.tsv.gz", sep="\t")
    known.to_csv(folder / "labels.tsv.gz", sep="\t")
    counts = np.exp(1 + view("D", 20).T / 3).apply(rng.poisson)
    counts.to_csv(folder / "counts.tsv.gz", sep="\t")
    known.assign(x=z[0], y=z[1], layer=known.IGHV).to_csv(folder / "spots.tsv.gz", sep="\t")
    symbols = pd.DataFrame({"symbol": counts.columns}, "ENSG" + counts.columns)
    cells = anndata.AnnData(counts.to_numpy("float32"), obs=known.assign(celltype=known.IGHV), var=symbols)
    cells.write_h5ad(folder / "counts.h5ad")
    shutil.copy(folder / "sets.gmt", folder / "h.all.v7.5.1.symbols.gmt")


@pytest.mark.parametrize(
    "page", [*(f"tutorials/{page.name}" for page in PAGES if page.parent.name == "tutorials"), "results.md"]
)
def test_a_page_can_be_followed(famc, page):
    write_stand_ins(famc.folder)
    if page == "results.md":
        data = ["--data", "drugs=cll_drugs.csv", "--data", "mutations=cll_mutations.csv"]
        famc("fit", "mofa", *data, "--set", "factor=3", "--out", "results")
    environment = os.environ | {"PATH": f"{famc.executable.parent}:{os.environ['PATH']}"}
    runners = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    for language, text in blocks(ROOT / "docs" / page):
        done = subprocess.run(
            [*runners[language], text], cwd=famc.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, text + done.stderr
    assert list(famc.folder.glob("*/report.html"))


def test_the_gallery_shows_the_text_that_is_built_in():
    built_in = "".join(path.read_text() for path in [*ROOT.glob("stdlib/*.fam"), *ROOT.glob("models/*.fam")])
    shown = [text for _, text in blocks(ROOT / "docs/gallery.md")]
    assert len(shown) == 20
    assert [line for text in shown for line in text.splitlines() if line not in built_in] == []


def test_every_command_in_the_docs_has_its_options(famc):
    used = {}
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for command, rest in re.findall(
            r"(?:^|`|build/)famc ([a-z]+)( [^`\n]*--[^`\n]*)", text, re.MULTILINE
        ):
            used.setdefault(command, set()).update(re.findall(r"--[a-z0-9-]+", rest))
    assert "--annotate" in used["report"]
    for command, options in used.items():
        assert options <= set(re.findall(r"--[a-z0-9-]+", famc(command, "--help").stdout)), command


def test_every_whole_model_in_the_docs_is_valid(famc):
    models = [
        text
        for page in PAGES
        for language, text in blocks(page)
        if language in ("", "fam") and re.search(r"^axis .*^\s*observe ", text, re.DOTALL | re.MULTILINE)
    ]
    assert models
    for text in models:
        (famc.folder / "model.fam").write_text(text)
        famc("check", "model.fam")
