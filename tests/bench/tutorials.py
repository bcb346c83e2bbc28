"""Follows the tutorials on their public data, redraws their pictures and prints their figures."""

import io
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import anndata
import driver
import numpy as np
import pandas as pd
from pictures import DISTINCT, Panel, scatter, shades
from scipy.sparse.linalg import svds
from workloads import DATA, neighbour_accuracy

DOCS = Path(__file__).resolve().parents[2] / "docs"


def read(source: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(source, sep="\t", index_col=0)


def palette(labels: pd.Series) -> tuple[np.ndarray, dict[str, str]]:
    legend = dict(zip(sorted(labels.unique()), DISTINCT, strict=False))
    return np.array([legend[label] for label in labels]), legend


def cells(folder: Path) -> str:
    fitted: Any = anndata.read_h5ad(folder / "pbmc.h5ad")
    counts = fitted.X.toarray()
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    u, s, _ = svds(logs - logs.mean(axis=0), 10, random_state=0)
    for name, points in {"famc": fitted.obsm["X_famc_scaled"], "PCA": u * s}.items():
        print(
            f"Type from neighbours, {name}: {neighbour_accuracy(points, fitted.obs.celltype.to_numpy()):.1%}"
        )
    colours, legend = palette(fitted.obs.celltype[::4])
    z = fitted.obsm["X_famc"][::4]
    panels = [
        Panel("Every fourth cell", f"factor {k + 1} across, factor {k + 2} up", z[:, k : k + 2], colours)
        for k in (0, 2)
    ]
    return scatter(panels, legend, dot=3)


def tumours(folder: Path) -> str:
    known = read(folder / "some_proteins.tsv")
    hidden = read(folder / "protein.tsv.gz").drop(known.index)
    imputed = read(folder / "imputed.tsv").loc[hidden.index]
    errors, spreads = (((hidden - guess) ** 2).sum() for guess in (imputed, known.mean()))
    print(f"R2 of all proteins: {1 - errors.sum() / spreads.sum():.3f}")
    print(f"R2 of ER-alpha: {1 - errors['ER-alpha'] / spreads['ER-alpha']:.3f}")
    subtypes = read(folder / "labels.tsv.gz").subtype
    colours, legend = palette(subtypes)
    tests = read(io.StringIO(driver.run("associate", folder / "breast", folder / "labels.tsv.gz")))
    across, up = tests.r2.nlargest(2).index
    z = read(io.StringIO(driver.run("export", folder / "breast", "z"))).loc[subtypes.index, [across, up]]
    receptor = np.c_[hidden["ER-alpha"], imputed["ER-alpha"]]
    left_out = colours[subtypes.index.get_indexer(hidden.index)]
    panels = [
        Panel("All tumours", f"{across} across, {up} up", z.to_numpy(), colours),
        Panel("Oestrogen receptor, left out", "measured across, predicted up", receptor, left_out),
    ]
    return scatter(panels, legend)


def tissue(folder: Path) -> str:
    spots = read(folder / "spots.tsv.gz").dropna()
    z = read(io.StringIO(driver.run("export", folder / "bulb", "z"))).loc[spots.index]
    print(z.groupby(spots.layer).mean().idxmax().to_string())
    places = spots[["x", "y"]].to_numpy()
    colours, legend = palette(spots.layer)
    maps = [Panel(name, "yellow is high", places, shades(z[name].to_numpy())) for name in z.columns[:4]]
    return scatter([*maps, Panel("Annotated layers", "", places, colours)], legend, dot=11)


SOURCES = {cells: ["pbmc_facs", "human_genesets"], tumours: ["tcga_breast"], tissue: ["olfactory_bulb"]}


def tutorials(folder: Path) -> None:
    """The commands of three tutorials as they stand. Redraws their pictures in docs/images."""
    environment = os.environ | {"PATH": f"{Path(driver.FAMC).resolve().parent}:{os.environ['PATH']}"}
    for draw, sources in SOURCES.items():
        for file in (file for source in sources for file in (DATA / source).glob("*.[hg]*")):
            (folder / file.name).symlink_to(file)
        page = (DOCS / f"tutorials/{draw.__name__}.md").read_text()
        script = "".join(re.findall(r"^```sh\n(.*?)^```$", page, re.DOTALL | re.MULTILINE))
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True)
        if done.returncode:
            raise driver.FamcError(done.stderr.decode()[-400:])
        (DOCS / f"images/{draw.__name__}.svg").write_text(draw(folder))
