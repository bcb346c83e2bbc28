"""famc compare, against closed forms and on data whose maker is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

FACTORS = """
axis row, column
axis factor = 2
data y[row, column]
option weights = Normal(0, 1)
option likelihood = Gaussian
latent z[row, factor] ~ Normal(0, 1)
latent w[column, factor] ~ weights
observe y ~ likelihood(y, sum(factor, z * w), row, column)
"""
MEANS = """
axis row, column
data y[row, column]
option noise = 1
latent level[column] ~ Normal(0, 1)
observe y ~ Normal(level, noise)
"""


def save(famc, values, name="y.tsv"):
    rows, columns = np.shape(values)
    table = pd.DataFrame(values, [f"r{i}" for i in range(rows)], [f"c{j}" for j in range(columns)])
    table.to_csv(famc.folder / name, sep="\t", na_rep="NA")
    return table


def compare(famc, model, *options, out="out"):
    (famc.folder / "m.fam").write_text(model)
    done = famc("compare", "m.fam", "--data", "y=y.tsv", "--out", out, *options)
    return pd.read_csv(famc.folder / out / "comparison.tsv", sep="\t", index_col=0), done


def hidden_entries(famc, shape, share):
    """Reads the mask off the rows' scores: under Exponential(1), the log density of 2^j is -2^j."""
    save(famc, np.broadcast_to(2.0 ** np.arange(shape[1]), shape))
    model = "axis row, column\ndata y[row, column]\nlatent x ~ Normal(0, 1)\nobserve y ~ Exponential(1)"
    compare(famc, model, "--holdout", share, out="mask")
    (run,) = (famc.folder / "mask/runs").iterdir()
    sums = -np.round(json.loads(run.read_text())["prediction"]["log_densities"]).astype(int)
    assert len(sums) == shape[0]
    mask = (sums[:, None] >> np.arange(shape[1]) & 1).astype(bool)
    # The rows are in famc's own order, which a second run with each row's number reveals.
    save(famc, np.broadcast_to(1.0 + np.arange(shape[0])[:, None], shape))
    compare(famc, model, "--holdout", share, out="order")
    (run,) = (famc.folder / "order/runs").iterdir()
    numbers = -np.array(json.loads(run.read_text())["prediction"]["log_densities"]) / mask.sum(1)
    return mask[np.argsort(numbers)]


def test_the_scores_are_those_of_a_conjugate_model(famc):
    mask = hidden_entries(famc, (12, 20), 0.4)
    assert 0.3 < mask.mean() < 0.5
    y = save(famc, np.random.default_rng(0).normal(size=mask.shape) + np.linspace(-1, 1, 20)).to_numpy()
    table, _ = compare(famc, MEANS, "--holdout", 0.4, "--vary", "noise=1,3")

    densities = {}
    for noise in (1, 3):
        variance = 1 / (1 + (~mask).sum(0) / noise**2)
        mean = variance * np.where(mask, 0, y).sum(0) / noise**2
        densities[noise] = mask * stats.norm.logpdf(y, mean, np.sqrt(variance + noise**2))
        row = table.loc[f"m.fam noise={noise}"]
        assert row.heldout_lpd == pytest.approx(densities[noise].sum() / mask.sum(), abs=0.006)
        assert row.heldout_rmse == pytest.approx(np.sqrt(np.mean((y - mean)[mask] ** 2)), abs=0.006)
    differences = (densities[3] - densities[1]).sum(1)
    residuals = differences - mask.sum(1) * differences.sum() / mask.sum()
    assert list(table.index) == ["m.fam noise=1", "m.fam noise=3"]
    error = np.sqrt(np.sum(residuals**2) * 12 / 11) / mask.sum()
    assert list(table.diff_se) == pytest.approx([0, error], rel=0.05)


@pytest.mark.parametrize("likelihood", ["Gaussian", "Counts"])
def test_the_hidden_values_change_no_fit(famc, likelihood):
    mask = hidden_entries(famc, (220, 20), 0.4)
    # These are held sparse, and with the hidden values changed they are read dense.
    y = np.random.default_rng(1).poisson(0.15, mask.shape)
    tables = []
    for out, values in (("a", y), ("b", np.where(mask, 500, y))):
        save(famc, values)
        options = ("--holdout", 0.4, "--steps", 30, "--set", f"likelihood={likelihood}")
        tables.append(compare(famc, FACTORS, *options, out=out)[0].iloc[0])
    assert tables[0].elbo == tables[1].elbo
    assert -np.inf < tables[1].heldout_lpd < tables[0].heldout_lpd - 100


def test_the_order_of_a_file_and_its_gaps_change_nothing_that_is_hidden(famc):
    rng = np.random.default_rng(2)
    y = save(famc, np.where(rng.random((30, 15)) < 0.2, np.nan, rng.normal(size=(30, 15))))
    first, _ = compare(famc, MEANS, out="a")
    y.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(famc.folder / "y.tsv", sep="\t")
    second, _ = compare(famc, MEANS, out="b")
    assert second.elbo.iloc[0] == pytest.approx(first.elbo.iloc[0], abs=0.05)
    assert second.heldout_lpd.iloc[0] == pytest.approx(first.heldout_lpd.iloc[0], abs=0.005)


def test_the_true_number_of_factors_and_the_true_prior_win(famc):
    rng = np.random.default_rng(3)
    w = 1.5 * rng.normal(size=(4, 120)) * (rng.random((4, 120)) < 0.2)
    save(famc, rng.normal(size=(40, 4)) @ w + rng.normal(size=(40, 120)))
    varied = ("--vary", "factor=2,4", "--vary", "weights=Normal(0, 1),SpikeAndSlab(factor)")
    table, _ = compare(famc, FACTORS, *varied, "--starts", 1, "--threads", 2)
    assert table.index[0] == "m.fam factor=4 weights=SpikeAndSlab(factor)"
    assert list(table.tied) == [1, 0, 0, 0]


def test_the_true_likelihood_wins_and_a_density_is_not_ranked_against_it(famc):
    rng = np.random.default_rng(4)
    mean = np.exp(1.5 + 0.5 * rng.normal(size=(60, 2)) @ rng.normal(size=(2, 40)))
    save(famc, rng.poisson(rng.gamma(2, mean / 2)))
    table, done = compare(famc, FACTORS, "--vary", "likelihood=PoissonCounts,Gaussian,Counts", "--starts", 1)
    assert [name.split("=")[1] for name in table.index] == ["Counts", "PoissonCounts", "Gaussian"]
    assert list(table.group) == [1, 1, 2]
    assert "density" in table.note.iloc[2] and "RMSE" in done.stderr
    assert table.heldout_rmse.notna().all()


def test_other_observed_values_and_point_estimates_are_called_out(famc):
    save(famc, np.random.default_rng(5).normal(size=(30, 10)))
    (famc.folder / "twice.fam").write_text(MEANS.replace("observe y", "let twice = 2 * y\nobserve twice"))
    (famc.folder / "point.fam").write_text(MEANS + "guide level = Point")
    table, done = compare(famc, MEANS, "twice.fam", "point.fam")
    assert "different values" in table.note["twice.fam"]
    assert "point estimates" in table.note["point.fam"]
    assert table.group["point.fam"] == table.group["m.fam"] != table.group["twice.fam"]
    assert "cannot be told apart" in done.stderr


def test_a_failure_is_a_row_and_the_winner_is_refitted(famc):
    save(famc, np.random.default_rng(6).normal(size=(30, 10)))
    table, _ = compare(famc, MEANS, "--vary", "noise=oops,5,1", "--seeds", 2, "--refit")
    assert list(table.status) == ["converged", "converged", "failed"]
    assert list(table.seeds) == [2, 2, 0]
    assert "oops" in table.note.iloc[2]
    summary = json.loads((famc.folder / "out/best/summary.json").read_text())
    assert summary["options"]["noise"] == "1" and summary["inputs"][0]["missing"] == 0


def test_a_resumed_comparison_keeps_only_the_present_winners_refit(famc):
    rng = np.random.default_rng(6)
    save(famc, rng.normal(size=(30, 10)))
    best = famc.folder / "out/best"
    for values, winner in (("5,9", "5"), ("5,9,1", "1")):
        compare(famc, MEANS, "--vary", f"noise={values}", "--refit", "--resume")
        assert json.loads((best / "summary.json").read_text())["options"]["noise"] == winner
    before = (best / "fit.h5").read_bytes()
    compare(famc, MEANS, "--vary", "noise=5,1", "--resume")
    assert (best / "fit.h5").read_bytes() == before
    save(famc, rng.normal(size=(30, 10)))
    compare(famc, MEANS, "--vary", "noise=5,1", "--resume")
    assert not best.exists()


def test_a_comparison_resumes_only_what_is_unchanged(famc):
    rng = np.random.default_rng(7)
    save(famc, rng.normal(size=(30, 10)))
    first, _ = compare(famc, MEANS, "--vary", "noise=1,2,3,4", "--random", 3)
    assert len(first) == 3
    assert "--resume" in famc("compare", "m.fam", "--data", "y=y.tsv", "--out", "out", status=2).stderr
    next((famc.folder / "out/runs").iterdir()).unlink()
    second, done = compare(famc, MEANS, "--vary", "noise=1,2,3,4", "--resume", "--threads", 2)
    assert "Took 2 of 4" in done.stderr
    assert second.heldout_lpd[first.index].equals(first.heldout_lpd)
    save(famc, rng.normal(size=(30, 10)))
    assert "Took" not in compare(famc, MEANS, "--vary", "noise=1,2,3,4", "--resume")[1].stderr


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MEANS, ["--vary", "noise"], "NAME=A,B"),
        (MEANS, ["--vary", "nose=1,2"], "nose"),
        (MEANS, ["--holdout", "1e-9"], "--holdout"),
        (MEANS.replace("(level,", "(level + y,"), [], "the very entry"),
    ],
)
def test_mistakes_are_named(famc, model, options, message):
    save(famc, np.random.default_rng(8).normal(size=(30, 10)))
    (famc.folder / "m.fam").write_text(model)
    assert message in famc("compare", "m.fam", "--data", "y=y.tsv", "--out", "o", *options, status=2).stderr


def test_built_in_models_with_two_views_take_only_their_own_options(famc):
    rng = np.random.default_rng(9)
    z = rng.normal(size=(40, 2))
    save(famc, z @ rng.normal(size=(2, 20)) + 0.3 * rng.normal(size=(40, 20)), "a.tsv")
    save(famc, (z[:30] @ rng.normal(size=(2, 10)) > 0).astype(int), "b.tsv")
    data = ("--data", "a=a.tsv", "--data", "b=b.tsv", "--set", "b.likelihood=Binary", "--set", "factor=3")
    famc(
        "compare",
        "cellij",
        "mofa",
        *data,
        "--vary",
        "weights=Normal(0, 1e-6)",
        "--steps",
        100,
        "--out",
        "out",
    )
    table = pd.read_csv(famc.folder / "out/comparison.tsv", sep="\t")
    assert list(table.candidate) == ["mofa", "cellij weights=Normal(0, 1e-6)"]
    assert list(table["rank"]) == [1, 2] and not table.tied[1]
