"""The studies and real fits of docs/models.md, printed as its tables. Times are CPU seconds on one thread."""

import argparse
import resource
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import driver
import numpy as np
import pandas as pd
import workloads
from driver import Bindings, Fit
from pictures import ORDERED, Panel, scatter
from scipy.stats import spearmanr
from tutorials import tutorials
from workloads import DATA, neighbour_accuracy, save, saved

SEEDS = range(3)
FEATURES = (50, 200, 1000, 10000)
# With the F1 that the Cellij paper gives at 200 features.
PRIORS = {
    "Normal(0, 1)": "0.485",
    "SoftLaplace()": "0.989",
    "Horseshoe()": "0.993",
    "FixedHorseshoe()": "0.993",
    "RegularisedHorseshoe()": "0.994",
    "HorseshoePlus()": "",
    "HorseshoeARD(factor)": "0.992",
    "RegularisedHorseshoeARD(factor)": "0.994",
    "SpikeAndSlab(factor)": "",
    "ContinuousSpikeAndSlab(factor)": "0.668",
    "RelaxedSpikeAndSlab(factor)": "0.706",
    "SpikeAndSlabLasso(factor)": "0.690",
}
PUBLISHED_IMPUTATION = {
    "FixedHorseshoe()": (0.108, 0.112, 0.117),
    "SoftLaplace()": (0.110, 0.113, 0.119),
    "Normal(0, 1)": (0.109, 0.117, 0.121),
    "ContinuousSpikeAndSlab(factor)": (0.117, 0.119, 0.124),
}
PICTURE = Path(__file__).resolve().parents[2] / "docs/guo.svg"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: object) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def flags(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


class TimedFit(Fit):
    def __init__(self, model: str, data: Bindings, *settings: str, options: Iterable[object] = ()) -> None:
        before = cpu_seconds()
        super().__init__(model, data, "--threads", 1, *flags("--set", settings), *options)
        self.cpu = cpu_seconds() - before

    def active(self) -> int:
        return sum(self.summary["factors"][0]["active"])

    def ending(self) -> tuple[str, str, str]:
        return self.summary["status"], f"{self.summary['steps']:,}", f"{self.cpu:.1f}"


def sparsity(folder: Path) -> None:
    """Factor correlation and F1, each a mean of the seeds. `*` marks an unconverged fit."""
    studies = {}
    for features in FEATURES:
        for seed in SEEDS:
            truth = workloads.cellij_synthetic(features, seed)
            place = folder / f"{features}-{seed}"
            place.mkdir()
            studies[features, seed] = truth, saved(truth.views, place)
    header("Prior", *(f"{features:,}" for features in FEATURES), "Published F1")
    for prior, published in PRIORS.items():
        cells = []
        for features in FEATURES:
            scores, converged = [], True
            for seed in SEEDS:
                truth, data = studies[features, seed]
                fit = TimedFit("cellij", data, "factor=20", f"weights={prior}")
                w = pd.concat(fit.table("export", f"{view}.w") for view in truth.views)
                z = fit.table("export", "z")
                scores.append(workloads.recovery(truth, z.to_numpy(), w.to_numpy()))
                converged &= fit.converged
            correlation, f1 = np.mean(scores, axis=0)
            cells.append(f"{correlation:.3f}, {f1:.3f}" + ("" if converged else "*"))
        row(f"`{prior}`", *cells, published)


def imputation(folder: Path) -> None:
    """The RMSE of hidden drug responses, as a mean of the seeds, with the published one in brackets."""
    fractions = (0.3, 0.5, 0.7)
    header("Prior", *(f"{fraction:.0%} hidden" for fraction in fractions))
    for prior, published in PUBLISHED_IMPUTATION.items():
        cells = []
        for fraction, theirs in zip(fractions, published, strict=True):
            errors, converged = [], True
            for seed in SEEDS:
                views, hidden = workloads.cll_holdout(fraction, seed)
                fit = TimedFit("cellij", saved(views, folder), f"weights={prior}")
                errors.append(np.sqrt(np.nanmean((fit.table("predict", "drugs") - hidden) ** 2)))
                converged &= fit.converged
            cells.append(f"{np.mean(errors):.3f}{'' if converged else '*'} ({theirs:.3f})")
        row(f"`{prior}`", *cells)


def guo(folder: Path) -> None:
    """Two factors of the mouse embryos, without and with the number of divisions. Redraws docs/guo.svg."""
    expression = pd.read_csv(DATA / "guo2010_qpcr/expression.csv.gz", index_col=0)
    divisions = np.log2([int(stage.split()[0]) for stage in expression.index]).astype(int)
    expression.index = [f"cell{i}" for i in range(len(expression))]
    data = saved({"qpcr": expression}, folder)
    stages = saved({"covariates": pd.DataFrame({"covariates": divisions}, expression.index)}, folder)
    fits = {
        "Without the stage (mofa)": TimedFit("mofa", data, "factor=2"),
        "With the stage (mefisto)": TimedFit("mefisto", data | stages, "factor=2"),
    }
    panels = {title: fit.table("export", "z") for title, fit in fits.items()}
    header(
        "Fit", "Status", "Steps", "Seconds", "Best rank correlation with the stage", "Stage from neighbours"
    )
    for title, z in panels.items():
        order = max(abs(spearmanr(z[factor], divisions)[0]) for factor in z)
        row(
            title, *fits[title].ending(), f"{order:.2f}", f"{neighbour_accuracy(z.to_numpy(), divisions):.0%}"
        )
    colours = np.array(ORDERED)[divisions]
    drawn = [
        Panel(title, "factor 1 across, factor 2 up", z.to_numpy(), colours) for title, z in panels.items()
    ]
    PICTURE.write_text(scatter(drawn, {f"{2**stage}-cell": colour for stage, colour in enumerate(ORDERED)}))


def real(folder: Path) -> None:
    """Fits of files as they come."""
    header("Data", "Model", "Status", "Steps", "Seconds", "Active factors")
    views = ("rna_expression", "met_enhancers", "met_cpg_islands", "met_promoters")
    scmt = TimedFit(
        "mofa",
        {view: DATA / f"scmt/{view}.tsv.gz" for view in views},
        options=flags("--transpose", views),
    )
    row("scM&T", "`mofa`", *scmt.ending(), scmt.active())

    samples = DATA / "microbiome_ecam/samples.tsv.gz"
    data: Bindings = {
        "taxa": DATA / "microbiome_ecam/counts.tsv.gz",
        "covariates": f"{samples}:month",
        "group": f"{samples}:host_subject_id",
    }
    ecam = TimedFit("mefisto", data, options=["--drop-incomplete", "sample"])
    row("ECAM", "`mefisto`", *ecam.ending(), ecam.active())

    slide = DATA / "visium_mouse_brain_100genes"
    data = {
        "counts": slide / "filtered_feature_bc_matrix.h5",
        "position": f"{slide}/spatial/tissue_positions_list.csv:5,6",
    }
    visium = TimedFit("nsf", data)
    row("Visium", "`nsf`", *visium.ending(), visium.active())


def step_inputs(folder: Path, rows: int, columns: int) -> dict[str, tuple[Bindings, list[str]]]:
    rng = np.random.default_rng(0)
    counts = workloads.counts(rows, columns, 0)["y"]
    values = workloads.labelled(workloads.real(rows, columns, 0)["y"].to_numpy(), "c", "g")
    sets = workloads.labelled(1.0 * (rng.random((10, columns)) < 0.1), "set", "g")
    facts = pd.DataFrame(
        {"x": rng.random(rows), "y": rng.random(rows), "group": np.arange(rows) % 8}, counts.index
    )
    y, n, s = (
        save(table, folder / f"{name}.h5ad") for name, table in (("y", values), ("n", counts), ("s", sets))
    )
    table = save(facts, folder / "facts.tsv")
    ten = ["factor=10"]
    return {
        "cellij": ({"a": y}, ten),
        "mofa": ({"a": y}, ten),
        "mofa_plus": ({"a": y, "group": f"{table}:group"}, ten),
        "mefisto": ({"a": y, "covariates": f"{table}:x"}, ten),
        "fsclvm": ({"expression": y, "sets": s}, []),
        "muvi": ({"a": y, "a.sets": s}, []),
        "ojsnmf": ({"a": save(values.abs(), folder / "positive.h5ad")}, ten),
        "zifa": ({"expression": n}, ten),
        "glm_pca": ({"counts": n}, ten),
        "zinb_wave": ({"counts": n}, ten),
        "nsf": ({"counts": n, "position": f"{table}:x,y"}, ten),
        "fishfactor": ({"counts": n, "position": f"{table}:x,y", "owner": f"{table}:group"}, ten),
    }


def steps(folder: Path) -> None:
    """Milliseconds a step with ten factors: the optimiser's time, scaled by the process's share of a core."""
    sizes = {(200, 150): 500, (5000, 2000): 40}
    times: dict[str, list[str]] = {}
    for (rows, columns), count in sizes.items():
        for model, (data, settings) in step_inputs(folder, rows, columns).items():
            fit = TimedFit(model, data, *settings, options=["--steps", count])
            times.setdefault(model, []).append(f"{1000 * fit.step * min(fit.cpu / fit.wall, 1):.2g}")
    header("Model", *(f"{rows:,} x {columns:,}" for rows, columns in sizes))
    for model, cells in times.items():
        row(f"`{model}`", *cells)


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__: part for part in (sparsity, imputation, guo, real, steps, tutorials)
}


def main() -> int:
    parser = argparse.ArgumentParser("./dev studies", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="by default, all")
    status = 0
    for name in parser.parse_args().parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}\n", flush=True)
        if name not in ("sparsity", "steps") and not DATA.is_dir():
            print("skipped: the public data sets are not at ../shared/data")
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                PARTS[name](Path(folder))
            except driver.FamcError as error:
                print(f"FAILED: {error}")
                status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
