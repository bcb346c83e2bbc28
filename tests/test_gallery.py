"""Each prior, likelihood and model of docs/gallery.md recovers what `famc simulate` planted, at the defaults."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from test_models import correlations, fit, matched, read, simulate, spanned, write_samples

NOISE, DENSE = "v.y.variance=1", "v.w.global=0.5 v.w.local=1"


def planted(famc, setting, fixed, sizes="sample=200 v.feature=150"):
    """Three true factors, and the fitted ones. Three more must be pruned."""
    simulate(famc, "cellij", sizes, f"factor=3 {setting}", fixed)
    fit(famc, "cellij", "v=sim/v.y.tsv", f"factor=6 {setting}")
    assert read(famc, "fit/variance_explained.tsv").active.sum() == 3
    return read(famc, "sim/truth/z.tsv"), famc.table("export", "fit", "z")


def paired(truth, found):
    """The fitted factor of each true one."""
    found = found.loc[:, found.std() > 1e-6]
    return found.columns[linear_sum_assignment(-abs(correlations(truth, found)))[1]]


@pytest.mark.parametrize(
    ("prior", "fixed", "score"),
    [
        ("MultiplicativeGamma(factor)", "v.w.step=1.5", spanned),
        ("CumulativeShrinkage(factor)", "v.w.variance=1", spanned),
        ("DirichletLaplace()", "", matched),
        ("R2D2(factor)", "v.w.rate=0.5", matched),
        ("ThreeParameterBeta(factor)", "v.w.rate=1", matched),
        ("AdaptiveMixture(factor)", "", matched),
        ("PointExponential(factor)", "v.w.share=0.3 v.w.rate=1", matched),
    ],
)
def test_a_prior_on_weights_finds_the_factors_and_their_number(famc, prior, fixed, score):
    assert score(*planted(famc, f"weights={prior}", f"{NOISE} {fixed}")) > 0.9


@pytest.mark.parametrize(
    ("likelihood", "fixed", "least"),
    [
        ("MultinomialCounts", "", 0.95),
        ("LooseProportions(trials=20)", "", 0.95),
        ("Ordinal", "", 0.8),
        ("CensoredIntensities", NOISE, 0.9),
        ("Survival", "", 0.9),
    ],
)
def test_a_likelihood_finds_the_factors_and_their_number(famc, likelihood, fixed, least):
    assert spanned(*planted(famc, f"likelihood={likelihood}", f"{DENSE} {fixed}")) > least
    assert np.isfinite(famc.table("predict", "fit", "v")).all(axis=None)


@pytest.mark.parametrize("likelihood", ["Ordinal", "CensoredIntensities"])
def test_a_likelihood_keeps_its_range_for_new_samples_and_in_batches(famc, likelihood):
    simulate(famc, "cellij", "sample=150 v.feature=150", f"factor=2 likelihood={likelihood}", DENSE)
    y = read(famc, "sim/v.y.tsv")
    y.to_csv(famc.folder / "y.csv")
    y[:9].to_csv(famc.folder / "few.csv")
    options = ["--set", "factor=2", "--set", f"likelihood={likelihood}", "--batch", 64, "--steps", 150]
    famc("fit", "cellij", "--data", "v=y.csv", *options, "--out", "fit")
    fitted = famc.table("export", "fit", "z")
    assert spanned(read(famc, "sim/truth/z.tsv"), fitted) > 0.7
    assert np.allclose(famc.table("predict", "fit", "z", "--data", "v=few.csv"), fitted[:9], atol=0.3)


def test_autoregressive_factors_learn_their_memory(famc):
    truth, found = planted(famc, "factors=Autoregressive(sample)", f"{NOISE} {DENSE} z.memory=0.8")
    assert spanned(truth, found) > 0.95
    assert np.allclose(famc.table("export", "fit", "z.memory").loc[paired(truth, found)], 0.8, atol=0.12)


def test_correlated_factors_learn_their_correlations(famc):
    setting = "factors=Correlated(factor) weights=SpikeSlab(0.2,1)"
    truth, found = planted(famc, setting, f"{NOISE} z.root.free=0.6")
    order = paired(truth, found)
    assert matched(truth, found) > 0.95
    learned = famc.table("export", "fit", "z.correlation").loc[order, order]
    assert np.allclose(abs(learned), abs(truth.corr()), atol=0.12)


def test_clustered_factors_find_the_clusters(famc):
    truth, found = planted(famc, "factors=Clustered(factor)", f"{NOISE} {DENSE} z.width=0.2 z.share.free=0")
    assert spanned(truth, found) > 0.9
    centres = read(famc, "sim/truth/z.centre.tsv").to_numpy()
    nearest = ((truth.to_numpy()[:, None] - centres) ** 2).sum(2).argmin(1)
    meetings = pd.crosstab(nearest, famc.table("export", "fit", "z.membership").idxmax(axis=1).to_numpy())
    assert meetings.to_numpy()[linear_sum_assignment(-meetings)].sum() > 0.9 * len(truth)


def test_a_graph_sharpens_weights_that_are_smooth_over_it(famc):
    (famc.folder / "m.fam").write_text("""axis sample, gene
    axis other = gene
    axis factor = 1
    data y[sample, gene]
    data links[gene, other] default 0
    option weights = GraphSmooth(gene, other, links)
    latent z[sample, factor] ~ Normal(0, 1)
    latent w[gene, factor] ~ weights
    observe y ~ Normal(sum(factor, z * w), 4)""")
    genes = [f"g{i}" for i in range(400)]
    distance = abs(np.arange(400)[:, None] - np.arange(400))
    pd.DataFrame(1 * ((distance > 0) & (distance < 6)), genes, genes).to_csv(famc.folder / "links.csv")
    simulate(famc, "m.fam", "sample=30", "", "w.scale=1", "links=links.csv")
    truth, errors = read(famc, "sim/truth/w.tsv"), []
    for settings in ([], ["--set", "weights=Normal(0,1)"]):
        famc(
            "fit",
            "m.fam",
            "--data",
            "y=sim/y.tsv",
            "--data",
            "links=links.csv",
            *settings,
            "--out",
            "fit",
            "--overwrite",
        )
        errors.append(1 - spanned(truth, famc.table("export", "fit", "w")))
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize(("model", "axis", "scores"), [("topics", "topic", "share"), ("hpf", "factor", "z")])
def test_a_model_of_counts_finds_its_programs(famc, model, axis, scores):
    simulate(famc, model, "cell=200 gene=150", f"{axis}=4")
    fit(famc, model, "counts=sim/counts.tsv", f"{axis}=4")
    assert matched(read(famc, f"sim/truth/{scores}.tsv"), famc.table("export", "fit", scores)) > 0.95
    assert read(famc, "fit/variance_explained.tsv").active.sum() == 4


def test_a_tensor_finds_all_three_sides(famc):
    simulate(famc, "tensor", "sample=50 gene=60 context=6", "factor=3", "variance=1 w.scale=0.7")
    fit(famc, "tensor", "y=sim/y.tsv")
    shares = read(famc, "fit/variance_explained.tsv")
    assert shares.active.sum() == 3
    z, w, activity = (famc.table("export", "fit", side).to_numpy() for side in ("z", "w", "activity"))
    y = pd.read_csv(famc.folder / "sim/y.tsv", sep="\t").iloc[:, -1].to_numpy().reshape(50, 60, 6)
    y = y - y.mean(axis=0)
    first = float(famc("export", "fit", "spread").stdout) * np.einsum(
        "i,j,t->ijt", z[:, 0] - z[:, 0].mean(), w[:, 0], activity[:, 0]
    )
    found = json.loads((famc.folder / "fit/summary.json").read_text())["factors"][0]["variance_explained"][
        "y"
    ]
    assert found["per_factor"][0] == pytest.approx(1 - ((y - first) ** 2).sum() / (y**2).sum(), abs=1e-3)
    assert famc.table("top", "fit").weight.abs().iloc[0] == pytest.approx(abs(w[:, 0]).max(), rel=1e-3)
    famc("report", "fit")
    for side in ("z", "w", "activity"):
        assert matched(read(famc, f"sim/truth/{side}.tsv"), famc.table("export", "fit", side)) > 0.95


def test_contrastive_factors_are_those_of_the_cases(famc):
    case = write_samples(famc, "sample", case=np.arange(240) % 2).case == 1
    known = "case=samples.tsv:case"
    simulate(
        famc,
        "contrastive",
        "feature=200",
        "factor=3 salient=2",
        "w.scale=0.5 v.scale=0.4 y.variance=1",
        known,
    )
    fit(famc, "contrastive", f"y=sim/y.tsv {known}")
    assert spanned(read(famc, "sim/truth/t.tsv")[case], famc.table("export", "fit", "t")) > 0.9
    assert read(famc, "fit/variance_explained.tsv").groupby("axis").active.sum().to_dict() == {
        "factor": 3,
        "salient": 2,
    }
