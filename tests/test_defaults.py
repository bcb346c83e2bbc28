"""Ordinary data at the default settings: likelihoods that follow the values, wild features and covariates."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
from dump import bind, refused
from scipy import sparse
from test_models import spanned

pytestmark = pytest.mark.filterwarnings("ignore")

SHAPE = (80, 120)


def frame(values):
    return pd.DataFrame(values).add_prefix("s", axis=0).add_prefix("f", axis=1)


def planted(seed=0, scale=0.5):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(SHAPE[0], 3))
    return rng, frame(z), z @ rng.normal(0, scale, (3, SHAPE[1]))


def counts(rng, signal):
    """Uneven depths, and a few genes that decide each total."""
    mean = np.exp(rng.normal(0, 0.6, (SHAPE[0], 1)) + rng.normal(3, 2, SHAPE[1]) + signal)
    return rng.poisson(rng.gamma(10, mean / 10))


def estimates(rng, signal):
    return counts(rng, signal) * rng.uniform(0.9, 1.1, SHAPE)


def intensities(rng, signal):
    """The true readings, and those that were detected."""
    logs = rng.normal(0, 0.3, (SHAPE[0], 1)) + rng.normal(17, 2, SHAPE[1]) + signal
    truth = np.exp(logs + rng.normal(0, 0.3, SHAPE))
    return truth, truth * (np.log(truth) + rng.logistic(0, 1.5, SHAPE) > 14.5)


def fit(famc, values, *options, model="mofa"):
    frame(values).to_csv(famc.folder / "y.csv")
    done = famc("fit", model, "--data", "a=y.csv", "--set", "factor=6", *options, "--out", "fit")
    summary = json.loads((famc.folder / "fit/summary.json").read_text())
    assert summary["status"] == "converged"
    active = np.array(summary["factors"][0]["active"])
    return famc.table("export", "fit", "z").loc[:, active], summary, done.stderr


def per_million(values):
    return 1e6 * values / values.sum(axis=1, keepdims=True)


def mistyped(values):
    values[7, 3] = 9999
    return values


KINDS = {
    "mutations": ("Binary", lambda rng: rng.random(SHAPE) < 0.1),
    "bulk counts": ("Counts", lambda rng: counts(rng, 0)),
    "shallow counts": ("Counts", lambda rng: rng.poisson(0.1, SHAPE)),
    "estimated counts": ("Counts", lambda rng: estimates(rng, 0)),
    "counts per million": ("Counts", lambda rng: per_million(rng.poisson(np.exp(rng.normal(-2, 3, SHAPE))))),
    "intensities": ("Intensities", lambda rng: intensities(rng, 0)[1]),
    "whole intensities": ("Intensities", lambda rng: intensities(rng, 0)[1].round()),
    "log counts": ("Gaussian", lambda rng: np.log2(1 + counts(rng, 0))),
    "mistyped logs": ("Gaussian", lambda rng: mistyped(np.log2(1 + counts(rng, 0)))),
    "percentages": ("Gaussian", lambda rng: 100 * rng.beta(0.4, 0.4, SHAPE)),
    "large readings": ("Gaussian", lambda rng: rng.normal(5000, 300, SHAPE)),
    "genotypes": ("Gaussian", lambda rng: rng.binomial(2, rng.uniform(0.05, 0.5, SHAPE[1]), SHAPE)),
    "copy numbers": ("Gaussian", lambda rng: rng.integers(-2, 3, SHAPE)),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_likelihood_follows_the_values(famc, name):
    likelihood, make = KINDS[name]
    rng = np.random.default_rng(1)
    frame(1.0 * make(rng)).mask(rng.random(SHAPE) < 0.05).to_csv(famc.folder / "y.csv")
    assert f"a.likelihood is {likelihood}," in famc("check", "mofa", "--data", "a=y.csv").stdout


def test_counts_with_a_stray_negative_are_refused_unless_the_likelihood_is_set(famc):
    rng, _, signal = planted()
    values = counts(rng, signal)
    values[3, 4] = -1
    frame(values).to_csv(famc.folder / "y.csv")
    assert "a few are negative" in famc("check", "mofa", "--data", "a=y.csv", status=2).stderr
    famc("check", "mofa", "--data", "a=y.csv", "--set", "likelihood=Gaussian")


def test_a_numbered_batch_is_named_as_a_quantity(famc):
    rng, _, signal = planted()
    frame(signal).to_csv(famc.folder / "y.csv")
    samples = frame(rng.normal(size=(SHAPE[0], 1))).assign(plate=np.arange(SHAPE[0]) % 4 + 1)
    samples.to_csv(famc.folder / "samples.csv")
    for columns, notes in (("f0,plate", 1), ("f0,factor(plate)", 0)):
        done = famc("check", "mofa", "--data", "a=y.csv", "--data", f"covariates=samples.csv:{columns}")
        assert (done.stdout + done.stderr).count("is read as a quantity") == notes


def test_a_setting_overrides_the_likelihood(famc):
    rng, _, signal = planted()
    _, summary, log = fit(famc, counts(rng, signal), "--set", "likelihood=Gaussian")
    assert summary["options"]["a.likelihood"] == "Gaussian" and "taken as" not in log
    assert famc.table("export", "fit", "a.y.variance").size == SHAPE[1]
    wrong = famc("check", "mofa", "--data", "a=y.csv", "--set", "a.y.kind=count", status=2)
    assert "the kinds are continuous, binary, counts, intensities" in wrong.stderr


@pytest.mark.parametrize("make", [counts, estimates])
def test_counts_give_their_factors_and_none_for_depth(famc, make):
    rng, z, signal = planted()
    found, summary, _ = fit(famc, make(rng, signal))
    assert summary["options"]["a.likelihood"] == "Counts"
    assert found.shape[1] == 3 and spanned(z, found) > 0.95


def test_estimated_counts_are_read_as_they_are_and_logs_are_refused(tmp_path):
    values = estimates(np.random.default_rng(0), 0)
    frame(values).to_csv(tmp_path / "y.csv")
    np.testing.assert_allclose(bind(tmp_path, "glm_pca", "counts=y.csv")["counts"].values, values, rtol=1e-6)
    frame(np.log1p(values)).to_csv(tmp_path / "y.csv")
    assert "look like logs" in refused(tmp_path, "glm_pca", "counts=y.csv")


def test_intensities_are_fitted_as_logs_with_their_zeros_missing(famc):
    rng, z, signal = planted()
    truth, detected = intensities(rng, signal)
    found, summary, log = fit(famc, detected)
    assert "a 0 is read as missing" in log and summary["inputs"][0]["missing"] == (detected == 0).sum()
    assert found.shape[1] == 3 and spanned(z, found) > 0.95
    errors = np.log(famc.table("predict", "fit", "a").to_numpy() / truth)
    assert np.median(abs(errors[detected == 0])) < 0.3
    # New samples are read by the fit's rule, though a few of them could not show it.
    frame(detected).head(2).to_csv(famc.folder / "new.csv")
    placed = famc.table("predict", "fit", "z", "--data", "a=new.csv")
    np.testing.assert_allclose(placed[found.columns], found.head(2), atol=0.1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_streamed_values_are_judged_alike(famc, ranks):
    rng = np.random.default_rng(0)
    detected = intensities(rng, 0)[1]
    mutations = 1.0 * (rng.random(SHAPE) < 0.1)
    for name, values in {"a": detected, "b": mutations, "c": mistyped(mutations[::-1].copy())[::-1]}.items():
        anndata.AnnData(sparse.csr_matrix(values, dtype="float32")).write_h5ad(famc.folder / f"{name}.h5ad")
    data = [word for name in "abc" for word in ("--data", f"{name}={name}.h5ad")]
    famc("fit", "mofa", *data, "--set", "factor=2", "--steps", 2, "--out", "fit", ranks=ranks)
    summary = json.loads((famc.folder / "fit/summary.json").read_text())
    assert [summary["options"][f"{name}.likelihood"] for name in "abc"] == ["Intensities", "Binary", "Counts"]
    assert summary["inputs"][0]["missing"] == (detected == 0).sum()


def in_other_units(values):
    return values * np.where(np.arange(SHAPE[1]) % 3 == 0, 1000, 1)


def with_a_wide_stranger(values):
    return np.c_[values, np.random.default_rng(1).normal(0, 1e4, SHAPE[0])]


def with_rare_genes(values):
    """Six for each of three samples, and seen nowhere else."""
    return np.c_[values, np.eye(SHAPE[0])[:, :3].repeat(6, axis=1) * np.linspace(2, 3, 18)]


def tiny_with_constants(values):
    return 1e-10 * np.c_[values, np.zeros(SHAPE[0]), np.full(SHAPE[0], 0.3)]


@pytest.mark.parametrize(
    "spoil", [mistyped, in_other_units, with_a_wide_stranger, with_rare_genes, tiny_with_constants]
)
def test_a_wild_feature_neither_makes_a_factor_nor_erases_one(famc, spoil):
    rng, z, signal = planted()
    found, _, _ = fit(famc, spoil(signal + rng.normal(0, 0.5, SHAPE)))
    assert found.shape[1] == 3 and spanned(z, found) > 0.95


def test_one_noisy_sample_makes_no_factor(famc):
    rng = np.random.default_rng(2)
    values = rng.normal(size=(600, 3)) @ rng.normal(0, 0.5, (3, 600)) + rng.normal(size=(600, 600))
    values[11, :25] += 7
    z, *_ = fit(famc, values)
    everything = famc.table("export", "fit", "z") ** 2
    assert z.shape[1] == 3 and (2 * everything.max() <= everything.sum()).all()


def test_clean_data_keep_their_small_noise(famc):
    rng, _, signal = planted()
    fit(famc, signal + rng.normal(0, 0.15, SHAPE))
    assert famc.table("predict", "fit", "a", "--stat", "sd").to_numpy().mean() < 0.2


MODELS = {
    "mofa": ("a=y.csv", "a.known.effect"),
    "mefisto": ("a=y.csv covariates=samples.csv:x", "a.known.effect"),
    "muvi": ("a=y.csv a.sets=sets.gmt", "a.known.effect"),
    "ojsnmf": ("a=y.csv", "a.known.effect"),
    "zifa": ("expression=y.csv", "known.effect"),
    "nsf": ("counts=counts.csv position=samples.csv:x,y", "known.effect"),
    "hpf": ("counts=counts.csv", "known.effect"),
    "topics": ("counts=counts.csv", "known.effect"),
    "fishfactor": ("counts=counts.csv position=samples.csv:x,y owner=samples.csv:cell", "known.effect"),
}


@pytest.mark.parametrize("model", MODELS)
def test_a_category_has_an_effect_for_each_level(famc, model):
    rng, _, signal = planted(scale=0.15)
    site = rng.choice(3, SHAPE[0], p=[0.6, 0.25, 0.15])
    shifts = rng.normal(0, 0.5, (3, SHAPE[1]))
    level = 3 + signal + shifts[site]
    frame(level + rng.normal(0, 0.2, SHAPE)).to_csv(famc.folder / "y.csv")
    frame(rng.poisson(np.exp(level))).to_csv(famc.folder / "counts.csv")
    samples = frame(rng.random((SHAPE[0], 2))).set_axis(["x", "y"], axis=1)
    samples.assign(site=np.array(list("abc"))[site], cell="one").to_csv(famc.folder / "samples.csv")
    (famc.folder / "sets.gmt").write_text("first\t\t" + "\t".join(f"f{i}" for i in range(20)) + "\n")
    data, name = MODELS[model]
    data += f" {'confounders' if model == 'mefisto' else 'covariates'}=samples.csv:site"
    settings = (
        []
        if model == "muvi"
        else ["topic=3" if model == "topics" else "factor=3"] + ["inducing=9"] * ("position" in data)
    )
    words = [f"--data={pair}" for pair in data.split()] + [f"--set={pair}" for pair in settings]
    famc("fit", model, *words, "--out", "fit")
    if model in ("hpf", "topics"):
        assert all(json.loads((famc.folder / "fit/summary.json").read_text())["factors"][0]["active"])
    effect = famc.table("export", "fit", name)
    unit = 1.0
    if name.startswith("a."):
        unit = float(famc("export", "fit", "a.spread" if model == "ojsnmf" else "a.y.spread").stdout)
    found, truth = unit * (effect["site=c"] - effect["site=a"]), shifts[2] - shifts[0]
    assert np.corrcoef(found, truth)[0, 1] > 0.9
    assert np.polyfit(truth, found, 1)[0] == pytest.approx(1, abs=0.15)


def test_a_tensor_has_an_effect_for_each_gene_and_context(famc):
    rng = np.random.default_rng(0)
    treated, shifts = np.arange(60) % 2, rng.normal(0, 0.5, (40, 4))
    sides = [rng.normal(size=(size, 2)) for size in (60, 40, 4)]
    values = np.einsum("ik,jk,tk->ijt", *sides) * 0.3 + treated[:, None, None] * shifts
    index = pd.MultiIndex.from_product(
        [[f"{axis}{i}" for i in range(size)] for axis, size in zip("sgc", values.shape, strict=True)],
        names=["sample", "gene", "context"],
    )
    pd.Series(rng.normal(values, 0.2).ravel(), index, name="y").to_csv(famc.folder / "y.csv")
    frame(treated).to_csv(famc.folder / "samples.csv")
    famc("fit", "tensor", "--data", "y=y.csv", "--data", "covariates=samples.csv", "--out", "fit")
    found = famc.table("export", "fit", "known.effect").iloc[:, -1] * float(
        famc("export", "fit", "spread").stdout
    )
    assert np.sqrt(np.mean((found.to_numpy() - shifts.ravel()) ** 2)) < 0.12


def test_a_wild_entry_sets_no_factors_sign(famc):
    rng, _, signal = planted()
    values = signal + rng.normal(0, 0.5, SHAPE)
    for sign in (1, -1):
        values[5, 7] = sign * 9999
        found, _, _ = fit(famc, values, "--overwrite")
        weights = famc.table("export", "fit", "a.w")[found.columns].to_numpy()
        assert (weights[abs(weights).argmax(axis=0), range(3)] > 0).all() and 7 not in abs(weights).argmax(
            axis=0
        )


def test_a_new_sample_with_a_wild_entry_is_named(famc):
    rng, _, signal = planted()
    fit(famc, signal + rng.normal(0, 0.5, SHAPE))
    new = frame(signal[:4] + rng.normal(0, 0.5, (4, SHAPE[1])))
    for is_wild in (False, True):
        new.iloc[2, 7] += 9999 * is_wild
        new.to_csv(famc.folder / "new.csv")
        said = famc("predict", "fit", "z", "--data", "a=new.csv").stderr
        assert ("the scores of 's2' are far outside" in said) == is_wild == ("warning" in said)


@pytest.mark.parametrize("counted", [False, True])
def test_samples_that_lack_a_view_are_predicted_with_honest_sds(famc, counted):
    rng, _, signal = planted()
    frame(signal[:, :60] + rng.normal(0, 0.5, (80, 60))).add_prefix("a").to_csv(famc.folder / "a.csv")
    private = rng.normal(size=(80, 1)) * rng.normal(0, 0.3, 60)
    level = 3 + signal[:, 60:] + private
    b = frame(rng.poisson(np.exp(level)) if counted else level + rng.normal(0, 0.1, level.shape))
    b.head(60).to_csv(famc.folder / "b.csv")
    famc("fit", "mofa", "--data", "a=a.csv", "--data", "b=b.csv", "--set", "factor=6", "--out", "fit")
    mean, sd = (famc.table("predict", "fit", "b", "--stat", stat).loc[b.index] for stat in ("mean", "sd"))
    errors = ((np.log(mean) if counted else mean) - level).to_numpy()
    if counted:
        guess = famc.table("export", "fit", "b.y.log_size").loc[b.index].to_numpy()
        assert guess[60:] == pytest.approx(guess[:60].mean(), abs=1e-4)
    # Only those who have the view show their depth, and its own factor.
    errors = errors - errors.mean(axis=1, keepdims=True)
    assert errors[:60].std() < 0.1 and errors[60:].std() < 1.35 * private[60:].std()
    # An unknown depth widens the sds of counts.
    assert (0.5 if counted else 0.75) < ((b - mean) / sd).tail(20).to_numpy().std() < 1.25


def test_absent_proteins_are_imputed_as_well_as_by_placing_their_samples(famc, public_data):
    views = {
        name: pd.read_csv(public_data / f"tcga_breast/{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("mrna", "mirna", "protein")
    }
    hidden = views["protein"].iloc[::3]
    for name, view in views.items():
        view.to_csv(famc.folder / f"all_{name}.csv")
        view.drop(hidden.index).to_csv(famc.folder / f"some_{name}.csv")
    others = ["--data=mrna=all_mrna.csv", "--data=mirna=all_mirna.csv"]
    shared = ["--data=protein=some_protein.csv", "--set=factor=15", "--starts=1"]
    famc("fit", "mofa", *others, *shared, "--out", "together")
    famc("fit", "mofa", *(word.replace("all", "some") for word in others), *shared, "--out", "complete")
    imputed, placed = (
        ((famc.table("predict", *words).loc[hidden.index] - hidden) ** 2).sum().sum()
        for words in (["together", "protein"], ["complete", "protein", *others])
    )
    assert imputed < 1.02 * placed and imputed < 0.85 * ((hidden - hidden.mean()) ** 2).sum().sum()
