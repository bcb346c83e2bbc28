"""Runs the notebooks of the docs in a real kernel, each with a last cell that checks what it found."""

from pathlib import Path

import anndata
import nbclient
import nbformat
import numpy as np
import scipy.sparse

ROOT = Path(__file__).resolve().parent.parent


def run(name, folder, monkeypatch, check):
    """Returns the kinds of output that the notebook showed."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/python"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / f"docs/notebooks/{name}.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.execute(notebook, cwd=folder, timeout=600)
    return {
        kind for cell in notebook.cells for one in cell.get("outputs", []) for kind in one.get("data", {})
    }


def test_the_single_cell_notebook_keeps_planted_types_apart(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    types = rng.integers(4, size=240)
    profiles = rng.normal(-1, 1, 1200) + rng.normal(size=(4, 1200)) * (rng.random((4, 1200)) < 0.2)
    counts = rng.poisson(rng.lognormal(0, 0.5, (240, 1)) * np.exp(profiles[types]))
    cells = anndata.AnnData(scipy.sparse.csr_matrix(counts, dtype=np.float32), {"type": types})
    cells.write_h5ad(tmp_path / "pbmc3k.h5ad")
    check = """
from sklearn.metrics import silhouette_score
assert silhouette_score(adata.obsm["X_umap"], adata.obs["type"]) > 0.6
assert famc.load("pbmc").factors().equals(factors)
"""
    assert {"image/png", "text/html"} <= run("single_cell", tmp_path, monkeypatch, check)


def test_the_prior_notebook_recovers_its_factors(tmp_path, monkeypatch):
    check = """
assert len(fit.variance_explained) == 3 and (matches.max(axis=1) > 0.9).all(), matches
assert len(table) == 3 and "Normal" in table["candidate"].iloc[-1], table
"""
    assert "image/png" in run("prior", tmp_path, monkeypatch, check)
