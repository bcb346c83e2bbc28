"""Each built-in model recovers structure that `famc simulate` planted."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment


def read(famc, name):
    return pd.read_csv(famc.folder / name, sep="\t", index_col=0)


def words(option, pairs):
    return [word for pair in pairs.split() for word in (option, pair)]


def simulate(famc, model, sizes="", settings="", fixed="", data=""):
    options = (
        words("--size", sizes) + words("--set", settings) + words("--fix", fixed) + words("--data", data)
    )
    famc("simulate", model, *options, "--out", "sim")


def fit(famc, model, data, settings=""):
    famc("fit", model, *words("--data", data), *words("--set", settings), "--out", "fit")
    assert json.loads((famc.folder / "fit/summary.json").read_text())["status"] == "converged"


def correlations(truth, found):
    found = found.loc[truth.index, found.std() > 1e-6]
    return np.corrcoef(truth.T, found.T)[: truth.shape[1], truth.shape[1] :]


def matched(truth, found):
    """The worst correlation when each true factor is paired with a fitted one."""
    table = abs(correlations(truth, found))
    assert table.shape[1] >= table.shape[0]
    return table[linear_sum_assignment(-table)].min()


def spanned(truth, found):
    """The worst R2 of a true factor on all the fitted ones, for models that fix no rotation."""
    design = np.column_stack([found.loc[truth.index], np.ones(len(truth))])
    residuals = truth - design @ np.linalg.lstsq(design, truth)[0]
    return (1 - residuals.var(ddof=0) / truth.var(ddof=0)).min()


def write_samples(famc, axis, **columns):
    table = pd.DataFrame(columns)
    table.index = pd.Index([f"{axis}{i + 1}" for i in range(len(table))], name=axis)
    table.to_csv(famc.folder / "samples.tsv", sep="\t")
    return table


def write_sets(famc, feature, sets=4, size=20):
    lines = [
        "\t".join([f"set{k}", ""] + [f"{feature}{k * size + i + 1}" for i in range(size)])
        for k in range(sets)
    ]
    (famc.folder / "sets.gmt").write_text("\n".join(lines) + "\n")


def test_mofa_plus_finds_factors_group_means_and_covariate_effects(famc):
    rng = np.random.default_rng(0)
    samples = write_samples(famc, "sample", batch=np.arange(150) % 3, age=rng.normal(50, 10, 150))
    known = "group=samples.tsv:batch covariates=samples.tsv:age"
    simulate(
        famc, "mofa_plus", "rna.feature=120", "factor=3", "activity=1 rna.w.share=0.3 rna.y.variance=1", known
    )
    fit(famc, "mofa_plus", f"rna=sim/rna.y.tsv {known}", "factor=5")
    truth = read(famc, "sim/truth/z.tsv")
    assert matched(truth, famc.table("export", "fit", "z")) > 0.95
    effects = read(famc, "sim/truth/rna.known.effect.tsv")
    assert correlations(effects, famc.table("export", "fit", "rna.known.effect")).item() > 0.98
    levels = read(famc, "sim/truth/rna.shift.tsv").loc[samples.batch].to_numpy()
    predicted = famc.table("predict", "fit", "rna").to_numpy()
    assert np.corrcoef(levels[:3].ravel(), predicted.reshape(50, 3, -1).mean(0).ravel())[0, 1] > 0.9
    spread = float(famc("export", "fit", "rna.y.spread").stdout)
    assert spread**2 * famc.table("export", "fit", "rna.y.variance").to_numpy().mean() == pytest.approx(
        1, abs=0.15
    )


def test_cellij_leaves_to_a_covariate_what_it_explains(famc):
    write_samples(famc, "sample", age=np.random.default_rng(0).normal(50, 10, 150))
    simulate(
        famc,
        "cellij",
        "rna.feature=100",
        "factor=2 weights=SpikeSlab(0.3,1)",
        "rna.y.variance=1",
        "covariates=samples.tsv",
    )
    fit(famc, "cellij", "rna=sim/rna.y.tsv covariates=samples.tsv", "factor=5")
    assert matched(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.95
    assert sum(json.loads((famc.folder / "fit/summary.json").read_text())["factors"][0]["active"]) == 2


@pytest.mark.parametrize("grouped", [False, True])
def test_mefisto_finds_factors_and_their_smoothness(famc, grouped):
    write_samples(famc, "sample", month=np.arange(160) % 20, patient=np.minimum(np.arange(160) // 20, 5))
    known = "covariates=samples.tsv:month" + (" group=samples.tsv:patient" if grouped else "")
    simulate(
        famc,
        "mefisto",
        "rna.feature=100",
        "factor=2",
        "length=0.3 smooth=0.8 rna.w.share=0.3 rna.y.variance=1",
        known,
    )
    fit(famc, "mefisto", f"rna=sim/rna.y.tsv {known}", "factor=2")
    assert matched(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.97
    assert famc.table("export", "fit", "smooth").smooth.between(0.5, 0.95).all()
    assert famc.table("export", "fit", "length").length.between(0.15, 0.6).all()


def test_fsclvm_ties_each_factor_to_its_set(famc):
    write_sets(famc, "gene")
    simulate(
        famc, "fsclvm", "cell=150", "factor=1", "hidden_w.scale=0.5 expression.variance=1", "sets=sets.gmt"
    )
    fit(famc, "fsclvm", "expression=sim/expression.tsv sets=sets.gmt", "factor=1")
    truth = read(famc, "sim/truth/z.tsv")
    assert abs(np.diag(correlations(truth, famc.table("export", "fit", "z")[truth.columns]))).min() > 0.9
    assert matched(read(famc, "sim/truth/hidden_z.tsv"), famc.table("export", "fit", "hidden_z")) > 0.9


def test_muvi_ties_each_factor_to_its_set_and_corrects_the_set(famc):
    write_sets(famc, "feature")
    simulate(
        famc,
        "muvi",
        "sample=200",
        "",
        "rna.w.global=1 rna.w.relevance=1 rna.w.local=10 rna.w.slab_variance=1 rna.y.variance=1",
        "rna.sets=sets.gmt",
    )
    weights = read(famc, "sim/truth/rna.w.tsv")
    forgotten = weights.set0.abs().idxmax()
    sets = famc.folder / "sets.gmt"
    sets.write_text(
        "\n".join(
            "\t".join(word for word in line.split("\t") if word != forgotten)
            for line in sets.read_text().split("\n")
        )
    )
    fit(famc, "muvi", "rna=sim/rna.y.tsv rna.sets=sets.gmt")
    truth = read(famc, "sim/truth/z.tsv")
    assert abs(np.diag(correlations(truth, famc.table("export", "fit", "z")[truth.columns]))).min() > 0.9
    assert famc.table("export", "fit", "rna.w").set0.abs().rank(ascending=False)[forgotten] <= 3


def test_zifa_finds_factors_and_the_rate_of_dropout(famc):
    simulate(famc, "zifa", "cell=200 gene=60", "factor=2 take_logs=0", "decay=0.2 level=2")
    fit(famc, "zifa", "expression=sim/y.tsv", "factor=2")
    assert spanned(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.9
    assert float(famc("export", "fit", "decay").stdout) == pytest.approx(0.2, rel=0.15)


def test_zinb_wave_finds_factors(famc):
    simulate(famc, "zinb_wave", "cell=150 gene=150", "factor=2", "level=2 depth=0")
    fit(famc, "zinb_wave", "counts=sim/counts.tsv", "factor=2")
    assert spanned(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.95
    assert matched(read(famc, "sim/truth/zero_level.tsv"), famc.table("export", "fit", "zero_level")) > 0.8


@pytest.mark.parametrize("likelihood", ["PoissonCounts", "Counts"])
def test_glm_pca_finds_factors(famc, likelihood):
    settings = f"factor=3 likelihood={likelihood}"
    simulate(famc, "glm_pca", "cell=150 gene=200", settings + " ridge=0.4", "counts.offset=1")
    fit(famc, "glm_pca", "counts=sim/counts.tsv", settings)
    assert spanned(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.9


def test_ojsnmf_finds_clusters_shared_by_two_views(famc):
    rng = np.random.default_rng(0)
    z = pd.DataFrame(np.eye(3)[np.arange(90) % 3] * rng.uniform(1, 2, (90, 1)), [f"s{i}" for i in range(90)])
    for view, unit in (("a", 1), ("b", 1000)):
        y = z @ rng.gamma(0.5, 1, (3, 40)) + rng.gamma(1, 0.2, (90, 40))
        (unit * y).add_prefix(view).to_csv(famc.folder / f"{view}.csv")
    fit(famc, "ojsnmf", "a=a.csv b=b.csv", "factor=3")
    found = famc.table("export", "fit", "z")
    assert matched(z, found) > 0.97
    assert (found >= 0).all(axis=None)
    assert (
        "cannot be simulated"
        in famc("simulate", "ojsnmf", *words("--size", "sample=5 feature=5"), "--out", "sim", status=2).stderr
    )


def test_nsf_finds_spatial_factors(famc):
    x, y = np.divmod(np.arange(400), 20)
    write_samples(famc, "spot", x=5000 + 100 * x, y=3000 + 100 * y)
    settings = "factor=2 inducing=36"
    simulate(famc, "nsf", "gene=60", settings, "length=1 amplitude=1 slope=0", "position=samples.tsv:x,y")
    fit(famc, "nsf", "counts=sim/counts.tsv position=samples.tsv:x,y", settings)
    # The size factor takes up what the factors have in common, which leaves their ratio.
    ratios = (
        table.diff(axis=1).iloc[:, [1]]
        for table in (read(famc, "sim/truth/f.tsv"), np.log(famc.table("export", "fit", "z")))
    )
    assert matched(*ratios) > 0.9


def test_fishfactor_finds_weights_that_cells_share(famc):
    cell, place = np.divmod(np.arange(4 * 144), 144)
    write_samples(famc, "bin", x=place // 12, y=place % 12, cell=cell)
    known = "position=samples.tsv:x,y owner=samples.tsv:cell"
    simulate(famc, "fishfactor", "gene=60", "factor=2 inducing=16", "length=1", known)
    fit(famc, "fishfactor", f"counts=sim/counts.tsv {known}", "factor=2 inducing=16")
    truth = np.logaddexp(0, read(famc, "sim/truth/f.tsv"))
    assert matched(truth, famc.table("export", "fit", "z")) > 0.8


def test_a_binomial_view_finds_factors(famc):
    trials = np.random.default_rng(0).integers(0, 12, (120, 80))
    table = pd.DataFrame(trials, [f"sample{i}" for i in range(120)], [f"site{i}" for i in range(80)])
    table.to_csv(famc.folder / "trials.csv")
    settings = "factor=2 likelihood=Proportions(trials=trials)"
    simulate(famc, "cellij", "", settings + " weights=Normal(0,1)", "", "sites.trials=trials.csv")
    assert (read(famc, "sim/sites.y.tsv") <= table).all(axis=None)
    fit(famc, "cellij", "sites=sim/sites.y.tsv sites.trials=trials.csv", settings)
    assert spanned(read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")) > 0.95
