"""Sds are those of the posterior: against closed forms in float64, and by how often they cover the truth."""

import h5py
import numpy as np
import pandas as pd
import pytest

LINEAR = """
axis row, column
data x[row, column]
data y[row]
{}
let total = sum(column, b)
observe y ~ Normal(sum(column, x * b), 0.5)
"""
GROUPED = """
axis row, group
data y[row]
data year[row]
data member[row] : group
latent intercept ~ Normal(0, 1000)
latent slope ~ Normal(0, 10)
latent shift[group] ~ Normal(0, 1)
observe y ~ Normal(intercept + slope * year + shift[group = member], 1)
"""
PRODUCT = """
axis sample, gene, covariate
axis factor = 3
data y[sample, gene]
data x[sample, covariate]
latent z[sample, factor] ~ Normal(0, 1)
latent w[gene, factor] ~ Normal(0, 0.7)
latent effect[gene, covariate] ~ Normal(0, 0.5)
let signal = sum(factor, z * w) + sum(covariate, x * effect)
let centre = mean(sample, z)
observe y ~ Normal(signal, 1)
"""
REGULONS = """
axis sample, gene, tf
data y[sample, gene]
data network[gene, tf]
latent activity[sample, tf] ~ Normal(0, 1)
latent weight[gene, tf] ~ Normal(1, {})
observe y ~ Normal(sum(tf, activity * weight * network), 1)
"""


def fit(famc, text, *options, out="fit", **arrays):
    """Each array comes with the first letters of its two axes' labels."""
    (famc.folder / "m.fam").write_text(text)
    words = []
    for name, (values, row, column) in arrays.items():
        frame = pd.DataFrame(values).add_prefix(row, axis=0).add_prefix(column)
        frame.to_csv(famc.folder / f"{name}.tsv", sep="\t")
        words += ["--data", f"{name}={name}.tsv"]
    famc("fit", "m.fam", *words, "--out", out, *options)
    return words


def sd(famc, name, out="fit", command="export"):
    return famc.table(command, out, name, "--stat", "sd").to_numpy().squeeze()


def scalar_sd(famc, name):
    return float(famc("export", "fit", name, "--stat", "sd").stdout.split()[-1].replace("NA", "nan"))


def regression(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [np.ones(80), rng.integers(1995, 2025, 80), rng.normal(size=(80, 2)) @ [[1, 0.9], [0, 0.3]]]
    )
    return x, x @ [-40, 0.02, 1, -1] + rng.normal(0, 0.5, 80)


@pytest.mark.parametrize(
    ("declaration", "precision"),
    [
        ("latent b[column] ~ Normal(0, 100)", 1e-4),
        ("latent b[column] ~ Normal(0, 100)\nguide b = Point", 1e-4),
        ("param b[column]", 0),
    ],
)
def test_a_regression_has_the_sds_of_its_closed_form(famc, declaration, precision):
    x, y = regression(0)
    fit(famc, LINEAR.format(declaration), x=(x, "r", "c"), y=(y, "r", "y"))
    covariance = np.linalg.inv(x.T @ x / 0.25 + precision * np.eye(4))
    np.testing.assert_allclose(sd(famc, "b"), np.sqrt(np.diag(covariance)), rtol=0.01)
    assert scalar_sd(famc, "total") == pytest.approx(np.sqrt(covariance.sum()), rel=0.01)
    expected = np.sqrt(0.25 + np.einsum("ij,jk,ik->i", x, covariance, x))
    np.testing.assert_allclose(sd(famc, "y", command="predict"), expected, rtol=0.005)


def test_what_the_data_cannot_identify_has_no_sd(famc):
    x, y = regression(1)
    x[:, 1] = x[:, 3]
    fit(famc, LINEAR.format("param b[column]"), x=(x, "r", "c"), y=(y, "r", "y"))
    covariance = np.linalg.pinv(x.T @ x / 0.25)
    expected = np.sqrt(np.diag(covariance)) * [1, np.nan, 1, np.nan]
    np.testing.assert_allclose(sd(famc, "b"), expected, rtol=0.01)
    assert scalar_sd(famc, "total") == pytest.approx(np.sqrt(covariance.sum()), rel=0.01)


def test_many_effects_that_the_data_cannot_identify_have_no_sd(famc):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(50, 2))[:, [0, 0, 1]]
    text = """axis row, gene, column
data x[row, column]
data y[row, gene]
param b[gene, column]
observe y ~ Normal(sum(column, x * b), 1)"""
    fit(famc, text, x=(x, "r", "c"), y=(rng.normal(size=(50, 200)), "r", "g"))
    found = sd(famc, "b")
    assert np.isnan(found[:, :2]).all()
    assert np.median(found[:, 2]) == pytest.approx(np.sqrt(np.linalg.pinv(x.T @ x)[2, 2]), rel=0.03)


def test_a_saddle_elsewhere_is_reported_and_spoils_no_other_sd(famc):
    x, y = regression(0)
    x[:, 1] -= 2000
    text = LINEAR.format("latent b[column] ~ Normal(0, 100)") + "param m\ntarget += m^2 - m^4"
    fit(famc, text, x=(x, "r", "c"), y=(y, "r", "y"))
    exact = np.sqrt(np.diag(np.linalg.inv(x.T @ x / 0.25 + 1e-4 * np.eye(4))))
    np.testing.assert_allclose(sd(famc, "b"), exact, rtol=0.01)
    assert "short of an optimum" in famc("export", "fit", "b", "--stat", "sd").stderr


@pytest.mark.parametrize("declaration", ["param b[column]", "latent b[column] ~ Normal(0, 1e4)"])
def test_new_samples_inherit_the_uncertainty_of_what_they_share(famc, declaration):
    x, y = regression(0)
    fit(famc, LINEAR.format(declaration), x=(x, "r", "c"), y=(y, "r", "y"))
    new = x[:5] + np.array([0, 60, 0, 0])
    pd.DataFrame(new).add_prefix("n", axis=0).add_prefix("c").to_csv(famc.folder / "new.tsv", sep="\t")
    found = famc.table("predict", "fit", "y", "--data", "x=new.tsv", "--stat", "sd").to_numpy().squeeze()
    expected = np.sqrt(0.25 + np.einsum("ij,jk,ik->i", new, np.linalg.inv(x.T @ x / 0.25), new))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_a_point_estimate_at_its_bound_has_no_sd(famc):
    x, _ = regression(0)
    fit(
        famc,
        LINEAR.format("param b[column] : positive"),
        x=(x[:, 2:], "r", "c"),
        y=(2 * x[:, 2] - x[:, 3], "r", "y"),
    )
    found = sd(famc, "b")
    assert found[0] == pytest.approx(0.5 / np.linalg.norm(x[:, 2]), rel=0.01)
    assert np.isnan(found[1])


def test_draws_find_a_global_ridge_among_many_local_effects(famc):
    rng = np.random.default_rng(2)
    member, year = np.arange(2400) % 800, rng.integers(1995, 2025, 2400)
    y = 0.2 * (year - 2010) + rng.normal(size=800)[member] + rng.normal(size=2400)
    pd.DataFrame({"y": y, "year": year, "member": [f"g{g}" for g in member]}).add_prefix("r", axis=0).to_csv(
        famc.folder / "d.tsv", sep="\t"
    )
    fit(famc, GROUPED, *(f"--data={name}=d.tsv:{name}" for name in ("y", "year", "member")))
    design = np.column_stack([np.ones(2400), year, np.eye(800)[member]])
    exact = np.sqrt(np.diag(np.linalg.inv(design.T @ design + np.diag([1e-6, 1e-2, *np.ones(800)]))))
    assert [scalar_sd(famc, "intercept"), scalar_sd(famc, "slope")] == pytest.approx(exact[:2], rel=0.15)
    np.testing.assert_allclose(sd(famc, "shift"), exact[2:], rtol=0.02)


def product(seed, samples=100):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(samples, 2)) @ [[1, 0.85], [0, 0.5]]
    effect = rng.normal(0, 0.5, (300, 2))
    signal = rng.normal(size=(samples, 3)) @ rng.normal(0, 0.7, (3, 300)) + x @ effect.T
    return {"y": (signal + rng.normal(size=signal.shape), "s", "g"), "x": (x, "s", "c")}, effect, signal


def covered(famc, name, truth, out="fit"):
    return np.mean(abs(famc.table("export", out, name).to_numpy() - truth) < 1.96 * sd(famc, name, out))


def test_intervals_beside_free_factors_cover_the_truth(famc):
    shares = []
    for seed in range(3):
        arrays, effect, signal = product(seed)
        fit(famc, PRODUCT, "--overwrite", **arrays)
        shares.append([covered(famc, "effect", effect), covered(famc, "signal", signal)])
    assert np.mean(shares, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)
    # Rotations cost nothing here. If they were not held, the scores' sds would be those of their prior.
    assert np.median(sd(famc, "z")) < 0.3


def test_the_response_is_kept_and_never_trusted_blindly(famc):
    fit(famc, PRODUCT, **product(0)[0])
    first = sd(famc, "effect")
    kept = famc.folder / "fit/fit.cache/response"
    whole, written = kept.read_bytes(), kept.stat().st_mtime_ns
    sd(famc, "z")
    assert kept.stat().st_mtime_ns == written
    for damaged in (whole[:-4], whole[:200] + bytes(len(whole) - 200), b"\xff" * 100):
        kept.write_bytes(damaged)
        (kept.parent / "w.sd").unlink(missing_ok=True)
        sd(famc, "w")
        assert kept.read_bytes() == whole
    np.testing.assert_array_equal(sd(famc, "effect"), first)


def test_sds_in_blocks_are_those_in_one_piece(famc):
    fit(famc, PRODUCT, **product(3, samples=9000)[0])
    for name in ("signal", "centre"):
        whole = sd(famc, name)
        for kept in (famc.folder / "fit/fit.cache").glob("*.sd"):
            kept.unlink()
        in_blocks = famc.table("export", "fit", name, "--stat", "sd", "--memory", "90M").to_numpy().squeeze()
        np.testing.assert_allclose(in_blocks, whole, rtol=2e-3)


def regulons(seed, spread):
    rng = np.random.default_rng(seed)
    network = rng.random((300, 8)) < 0.1
    network[:, 1::2] = network[:, ::2] ^ (rng.random((300, 4)) < 0.01)
    activity, weight = rng.normal(size=(120, 8)), rng.normal(1, spread, (300, 8))
    y = activity @ (network * weight).T + rng.normal(size=(120, 300))
    return {"y": (y, "s", "g"), "network": (1 * network, "g", "t")}, activity, weight


def test_a_joint_guide_is_the_posterior_where_that_is_gaussian(famc):
    arrays, _, _ = regulons(0, 1e-3)
    words = fit(famc, REGULONS.format(0.001), **arrays)
    assert "activity is joint along tf" in famc("explain", "m.fam", *words).stdout
    assert "joint along" not in famc("explain", "m.fam", *words, "--guide", "independent").stdout
    network = arrays["network"][0]
    with h5py.File(famc.folder / "fit/fit.h5") as file:
        root = file["posterior/activity/mixing"][()] * np.exp(file["posterior/activity/log_scale"][0])
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(network.T @ network + np.eye(8)), atol=0.004)


def test_a_joint_guide_corrects_the_means(famc):
    arrays, activity, weight = regulons(1, 0.3)
    errors = {}
    for guide in ("auto", "independent"):
        fit(famc, REGULONS.format(0.3), "--guide", guide, out=guide, **arrays)
        errors[guide] = np.std(
            (famc.table("export", guide, "weight").to_numpy() - weight)[arrays["network"][0] > 0]
        )
    assert errors["auto"] < min(0.8 * errors["independent"], 0.3)
    assert covered(famc, "activity", activity, "auto") == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("statement", "option", "said"),
    [
        ("guide activity = Independent", "joint", "Every guide is independent"),
        ("guide weight = Joint(tf)", "auto", "weight is joint along tf"),
        ("guide weight = Joint(tf)", "independent", "Every guide is independent"),
    ],
)
def test_a_model_can_ask_for_either_guide(famc, statement, option, said):
    words = fit(famc, REGULONS.format(0.3) + statement, "--guide", option, **regulons(2, 0.3)[0])
    assert said in famc("explain", "m.fam", *words, "--guide", option).stdout


@pytest.mark.parametrize("options", [("--batch", 40), ("--set", "factor=6")])
def test_joint_guides_on_free_factors_lose_nothing(famc, options):
    elbos = []
    for guide in ("independent", "joint"):
        fit(famc, PRODUCT, "--guide", guide, *options, out=guide, **product(4)[0])
        with h5py.File(famc.folder / guide / "fit.h5") as file:
            assert ("mixing" in file["posterior/z"]) == (guide == "joint")
            elbos.append(file.attrs["elbo"])
    assert elbos[1] > elbos[0] - 10
