"""famc score, famc network and the network models."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

LINEAR = """
axis cell, gene, tf
data expression[cell, gene]
data network[gene, tf] default 0
option leak = 0.3
latent activity[cell, tf] ~ Normal(0, 1)
latent effect[gene, tf] ~ Normal(network, where(network != 0, 0.3, leak))
observe expression ~ Normal(sum(tf, activity * effect), 0.5)
let edge = effect^2
"""
DATA = ("--data", "expression=expression.tsv", "--data", "network=prior.tsv")


def save(famc, name, values, row="g", column="t"):
    rows, columns = np.shape(values)
    table = pd.DataFrame(values, [f"{row}{i}" for i in range(rows)], [f"{column}{j}" for j in range(columns)])
    table.to_csv(famc.folder / name, sep="\t")
    return table


def read(famc, name, **options):
    return pd.read_csv(famc.folder / name, sep="\t", **options)


def score(famc, *options, scores="scores.tsv"):
    return json.loads(famc("score", scores, "gold.tsv", "--json", *options).stdout)


def trapezoid(hits):
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.mean(((precision + np.r_[precision[0], precision[:-1]]) / 2)[np.array(hits, bool)])


def simulate(famc, counts=False, cells=80, genes=120, tfs=6):
    """Writes the expression, the gold standard, and a prior that lacks the last quarter of the genes."""
    rng = np.random.default_rng(0)
    truth = np.eye(tfs)[np.arange(genes) % tfs] * rng.choice([-1, 1, 1], (genes, 1))
    activity = rng.normal(size=(cells, tfs))
    signal = activity @ truth.T
    if counts:
        values = rng.poisson(np.exp(signal - 2.3) * rng.lognormal(0, 0.3, (cells, 1)))
    else:
        values = 8 + (signal + 0.5 * rng.normal(size=signal.shape)) * rng.lognormal(0, 0.5, genes)
    save(famc, "expression.tsv", values, "c", "g")
    save(famc, "prior.tsv", truth[: genes * 3 // 4])
    save(famc, "gold.tsv", truth).iloc[genes * 3 // 4 :].to_csv(famc.folder / "gold.tsv", sep="\t")
    return activity, truth


def test_both_modes_give_the_worked_example(famc):
    scores = save(famc, "scores.tsv", [[0.9, 0.2], [0.7, 0.4], [0.1, 0.8]])
    save(famc, "gold.tsv", [[1, 0], [-1, 0], [0, 0], [1, 1]])
    found = score(famc, "--prior", "gold.tsv")
    assert found["aupr"] == pytest.approx(17 / 28)
    assert (found["chance"], found["prior_aupr"], found["cells_without_score"]) == (0.5, 1, 2)
    assert score(famc, "--overlap")["aupr"] == pytest.approx(19 / 24)
    assert score(famc, "--overlap")["average_precision"] == pytest.approx(5 / 6)

    scores.iloc[::-1].T.to_csv(famc.folder / "turned.csv")
    scores.stack().rename_axis(["gene", "tf"]).rename("s").to_csv(famc.folder / "list.csv")
    for name in ("turned.csv", "list.csv"):
        assert score(famc, scores=name)["aupr"] == pytest.approx(17 / 28)


def test_ties_score_their_mean_over_every_order(famc):
    save(famc, "scores.tsv", [[2, 2, 2], [1, 1, 1], [1, 0, 0]])
    save(famc, "gold.tsv", [[1, 0, 1], [0, 1, 0], [1, 1, 0]])
    orders = itertools.product(*map(itertools.permutations, ([1, 0, 1], [0, 1, 0, 1], [1, 0])))
    assert score(famc)["aupr"] == pytest.approx(np.mean([trapezoid(sum(order, ())) for order in orders]))


def test_scores_are_ranked_in_float64(famc):
    save(famc, "scores.tsv", [[1 - 1e-10, 1 - 1e-9], [1e-60, 1e-70]])
    save(famc, "gold.tsv", [[1, 0], [1, 0]])
    assert score(famc)["aupr"] == pytest.approx(trapezoid([1, 0, 1, 0]))


def test_networks_that_cannot_be_scored_are_refused(famc):
    save(famc, "scores.tsv", [[0.9, 0.2], [0.7, 0.4]])
    save(famc, "gold.tsv", [[1, 0], [0, 1]], row="YAL")
    assert "'YAL0'" in famc("score", "scores.tsv", "gold.tsv", status=2).stderr
    save(famc, "gold.tsv", [[0, 0], [0, 0]])
    assert "no edge" in famc("score", "scores.tsv", "gold.tsv", status=2).stderr


def test_posterior_mean_is_for_exports(famc):
    model = "axis a, b\ndata y[a, b]\nlatent x[a] ~ Normal(0, 1)\nlet spread = sd(a, posterior_mean(x))\n"
    y = save(famc, "y.tsv", np.random.default_rng(0).normal(size=(20, 3)))
    (famc.folder / "m.fam").write_text(model + "observe y ~ Normal(x, 1)")
    famc("fit", "m.fam", "--data", "y=y.tsv", "--out", "fit")
    assert float(famc("export", "fit", "spread").stdout) == pytest.approx(np.std(y.sum(axis=1) / 4), rel=0.01)
    (famc.folder / "m.fam").write_text(model + "observe y ~ Normal(x, spread)")
    assert "its own posterior" in famc("check", "m.fam", status=2).stderr


@pytest.mark.parametrize("counts", [False, True])
def test_grn_finds_the_edges_and_signs_of_unseen_genes(famc, counts):
    activity, truth = simulate(famc, counts, cells=800 if counts else 80)
    famc("fit", "grn", *DATA, "--out", "fit")
    (famc.folder / "scores.tsv").write_text(famc("export", "fit", "edge").stdout)
    assert score(famc)["aupr"] > 0.9
    assert np.diag(np.corrcoef(activity.T, famc.table("export", "fit", "activity").T)[:6, 6:]).min() > 0.5
    effects = famc.table("export", "fit", "effect").to_numpy()
    assert np.mean(np.sign(effects[truth != 0]) == truth[truth != 0]) > 0.9


def regulons(famc, cells=150, genes=600, tfs=12):
    """Noisy genes with any number of regulators. The prior lacks the last quarter, and has 30 false edges."""
    rng = np.random.default_rng(3)
    truth = (rng.random((genes, tfs)) < np.linspace(0.04, 0.16, tfs)) * rng.choice([-1, 1, 1], (genes, tfs))
    signal = rng.normal(size=(cells, tfs)) @ (truth * rng.uniform(0.1, 0.6, truth.shape)).T
    y = save(famc, "expression.tsv", signal + rng.normal(size=signal.shape), "c", "g").to_numpy()
    prior = truth * (np.arange(genes) < genes * 3 // 4)[:, None]
    prior.flat[rng.choice(np.flatnonzero(truth[: genes * 3 // 4] == 0), 30, replace=False)] = 1
    save(famc, "prior.tsv", prior)
    save(famc, "gold.tsv", truth).iloc[genes * 3 // 4 :].to_csv(famc.folder / "gold.tsv", sep="\t")
    return stats.zscore(y), prior, truth


def test_grn_beats_the_baselines_with_true_probabilities(famc):
    z, prior, truth = regulons(famc)
    famc("network", "grn", *DATA, "--gold", "gold.tsv", "--out", "out")
    assert json.loads((famc.folder / "out/fit/summary.json").read_text())["status"] == "converged"
    found = read(famc, "out/evaluation.tsv", index_col="test").loc["gold, whole prior"]
    edge = read(famc, "out/scores.tsv", index_col=0).to_numpy()
    near = np.exp(20 * np.corrcoef(z.T)) * (1 - np.eye(600))
    scores = {
        "": edge,
        "correlation_": abs(z.T @ stats.zscore(z @ (prior - prior.mean(0)))),
        "vote_": near @ (prior != 0) / near.sum(1, keepdims=True),
    }
    gold = truth[450:] != 0
    for name, values in scores.items():
        own = values[450:]
        assert found[f"{name}aupr"] == pytest.approx(trapezoid(gold.flat[np.argsort(-own, None)]), abs=2e-3)
        by_tf = [trapezoid(gold[np.argsort(-own[:, tf]), tf]) for tf in range(12)]
        assert found[f"{name}tf_aupr"] == pytest.approx(np.mean(by_tf), abs=2e-3)
    save(famc, "scores.tsv", np.tile((prior != 0).sum(0), (600, 1)))
    assert found.degree_aupr == pytest.approx(score(famc)["aupr"], abs=1e-3)
    assert found.aupr > max(found.degree_aupr, found.correlation_aupr, found.vote_aupr)

    # A quarter of the genes are unknown, and count as having no edge.
    assert edge[450:].sum() / gold.sum() == pytest.approx(0.75, abs=0.15)
    bins = read(famc, "out/probabilities.tsv")
    assert bins.pairs.sum() == 120 * 12
    assert bins.pairs @ bins.found == pytest.approx(read(famc, "out/evaluation.tsv").edges[0], abs=0.1)

    edges = read(famc, "out/edges.tsv").query("in_prior == 1")
    is_true = truth[edges.gene.str[1:].astype(int), edges.tf.str[1:].astype(int)] != 0
    assert (edges.support[is_true] > 0).mean() > 0.8 > 0.2 > (edges.support[~is_true] > 0).mean()
    assert edges.score[is_true].median() > 0.95 and edges.score[~is_true].median() < 0.7


def test_grn_leaves_each_gene_out_and_finds_the_mode_of_its_trust(famc):
    z, prior, _ = regulons(famc, cells=60, genes=120, tfs=5)
    famc("fit", "grn", *DATA, "--out", "fit")
    strength, correlation, edge = (
        famc.table("export", "fit", name).to_numpy() for name in ("strength", "correlation", "edge")
    )
    contrast = prior - prior.mean(0)
    for gene in range(120):
        others = np.delete(z, gene, 1) @ np.delete(contrast, gene, 0)
        assert correlation[gene] == pytest.approx(abs(z[:, gene] @ stats.zscore(others)) / 60, abs=2e-3)
        others /= (z @ contrast).std(0)
        weights = np.linalg.solve(others.T @ others / 60 + 0.3 * np.eye(5), z[:, gene] @ others / 60)
        errors = np.diag(np.linalg.inv(np.corrcoef((z @ contrast).T) + 0.3 * np.eye(5))) ** 0.5
        assert strength[gene] == pytest.approx(abs(weights) / errors, abs=2e-3)

    x = famc.table("export", "fit", "clues").iloc[:, -1].to_numpy().reshape(600, -1)
    known = (prior != 0).ravel()
    targets = np.tile((prior != 0).sum(0), 120)
    offset, precision = special.logit((targets + 0.5) / 121), 10 * x.var(0) + 0.01 * (x**2).mean(0)
    mode = optimize.minimize(
        lambda b: np.logaddexp(0, np.where(known, -1, 1) * (offset + x @ b)).sum() + precision @ b**2 / 2,
        np.zeros(x.shape[1]),
    ).x
    p = special.expit(offset + x @ mode)
    variance = (x @ np.linalg.inv(x.T * p * (1 - p) @ x + np.diag(precision)) * x).sum(1) + 1 / (targets + 1)
    support = x @ mode * np.where(known & (x @ mode < 0), (targets - 1) / (targets + 2), 1)
    odds = np.where(known, special.logit(0.9), offset) + support
    draws = special.expit(odds + np.outer(stats.norm.ppf(np.arange(0.5, 2000) / 2000), variance**0.5))
    assert edge.ravel() == pytest.approx(draws.mean(0), abs=5e-3)
    assert famc.table("export", "fit", "edge", "--stat", "sd").to_numpy().ravel() == pytest.approx(
        draws.std(0), abs=5e-3
    )


def test_a_tf_is_active_if_its_known_targets_vary_together(famc):
    rng = np.random.default_rng(4)
    prior = np.eye(10)[np.arange(400) % 10]
    signal = 0.12 * rng.normal(size=(500, 5)) @ prior[:, :5].T
    save(famc, "expression.tsv", signal + rng.normal(size=signal.shape), "c", "g")
    save(famc, "prior.tsv", prior)
    famc("fit", "grn", *DATA, "--out", "fit")
    assert (
        json.loads((famc.folder / "fit/summary.json").read_text())["factors"][0]["active"]
        == [True] * 5 + [False] * 5
    )


def test_a_prior_without_signs_gets_them_from_the_data(famc):
    rng = np.random.default_rng(5)
    prior = np.eye(6)[np.arange(240) % 6]
    truth = prior * np.where(np.arange(240) < 132, 1, -1)[:, None]
    activity = rng.normal(size=(150, 6))
    save(famc, "expression.tsv", activity @ truth.T + rng.normal(size=(150, 240)), "c", "g")
    save(famc, "prior.tsv", prior)
    done = famc("network", "grn", *DATA, "--out", "out")
    assert "taken as" not in done.stderr
    assert all(json.loads((famc.folder / "out/fit/summary.json").read_text())["factors"][0]["active"])
    found = read(famc, "out/fit/activity.tsv", index_col=0)
    assert found.corrwith(save(famc, "truth.tsv", activity, "c")).min() > 0.95
    edges = read(famc, "out/edges.tsv").query("prior_sign == 1")
    assert list(edges.sign) == list(truth.sum(1)[edges.gene.str[1:].astype(int)]) and len(edges) == 240


def test_nothing_speaks_against_the_only_target_of_a_tf(famc):
    _, truth = simulate(famc)
    save(famc, "prior.tsv", np.column_stack([truth, np.arange(120) == 7]))
    famc("fit", "grn", *DATA, "--out", "fit")
    assert famc.table("export", "fit", "edge").loc["g7", "t6"] > 0.8


def test_a_prior_of_scores_for_every_edge_is_refused(famc):
    _, truth = simulate(famc)
    save(famc, "prior.tsv", truth + 0.01)
    assert "has every edge" in famc("network", "grn", *DATA, "--out", "out", status=2).stderr


def test_grn_fits_fewer_samples_than_it_has_factors(famc):
    activity, _ = simulate(famc, cells=6)
    famc("fit", "grn", *DATA, "--out", "fit")
    assert np.diag(np.corrcoef(activity.T, famc.table("export", "fit", "activity").T)[:6, 6:]).mean() > 0.7


def test_grn_takes_counts_and_cpm_alike(famc):
    simulate(famc, counts=True, cells=400)
    counts = read(famc, "expression.tsv", index_col=0)
    (1e6 * counts.div(counts.sum(axis=1), axis=0)).fillna(0).to_csv(famc.folder / "cpm.tsv", sep="\t")
    famc("fit", "grn", *DATA, "--out", "counts")
    famc("fit", "grn", "--data", "expression=cpm.tsv", *DATA[2:], "--out", "cpm")
    for name in ("activity", "edge"):
        assert np.allclose(famc.table("export", "counts", name), famc.table("export", "cpm", name), atol=0.02)


def test_pmf_grn_takes_counts_and_cpm_alike(famc):
    simulate(famc, counts=True, cells=200)
    counts = read(famc, "expression.tsv", index_col=0)
    (1e6 * counts.div(counts.sum(axis=1), axis=0)).to_csv(famc.folder / "cpm.tsv", sep="\t")
    famc("fit", "pmf_grn", *DATA, "--out", "counts", "--steps", 300)
    famc("fit", "pmf_grn", "--data", "expression=cpm.tsv", *DATA[2:], "--out", "cpm", "--steps", 300)
    assert np.allclose(*(famc.table("export", out, "edge") for out in ("counts", "cpm")), atol=0.02)


def test_pmf_grn_standardises_readings_that_never_reach_zero(famc):
    simulate(famc)
    (50.5 * read(famc, "expression.tsv", index_col=0).abs()).to_csv(famc.folder / "expression.tsv", sep="\t")
    famc("fit", "pmf_grn", *DATA, "--out", "fit", "--steps", 1)
    centres = famc.table("export", "fit", "centre").iloc[:, 0]
    assert np.allclose(centres, read(famc, "expression.tsv", index_col=0).mean(), rtol=1e-4)


@pytest.mark.parametrize("genes", [24, 600])
def test_tfs_with_the_same_targets_are_named(famc, genes):
    _, truth = simulate(famc, genes=genes, tfs=12)
    assert "which is which" not in famc("fit", "grn", *DATA, "--out", "apart").stderr
    truth[:, 7] = truth[:, 2]
    save(famc, "prior.tsv", truth)
    assert "which is which: 't2', 't7'." in famc("fit", "grn", *DATA, "--out", "same").stderr


def test_groups_of_genes_are_hidden_whole(famc):
    """Only a gene's twin tells anything about its regulator."""
    rng = np.random.default_rng(5)
    twin = np.arange(400) // 2
    save(
        famc,
        "expression.tsv",
        rng.normal(size=(40, 200))[:, twin] + 0.1 * rng.normal(size=(40, 400)),
        "c",
        "g",
    )
    save(famc, "prior.tsv", np.eye(8)[rng.integers(8, size=200)[twin]])
    groups = pd.DataFrame({"operon": [f"o{i}" for i in twin], "length": 1}).add_prefix("g", axis=0)
    groups.rename_axis("gene").to_csv(famc.folder / "groups.tsv", sep="\t")
    (famc.folder / "m.fam").write_text(LINEAR)
    command = ("network", "m.fam", *DATA, "--steps", 5, "--stop", "convergence")
    assert "which column" in famc(*command, "--groups", "groups.tsv", "--out", "both", status=2).stderr
    famc(*command, "--out", "genes")
    famc(*command, "--groups", "groups.tsv:operon", "--out", "operons")
    genes, operons = (read(famc, f"{out}/evaluation.tsv").iloc[0] for out in ("genes", "operons"))
    assert genes.edges == operons.edges == 80
    assert genes.vote_aupr > 0.6 and operons.vote_aupr < 2 * operons.chance


def test_values_are_stacked_along_an_axis_of_their_number(famc):
    model = "axis a, b\naxis k = 3\ndata y[a, b]\nlatent x ~ Normal(0, 1)\nobserve y ~ Normal(x, 1)\n"
    (famc.folder / "m.fam").write_text(model + "let all[a, k] = stack(k, 7, sum(b, y), -sum(a, b, y))")
    y = save(famc, "y.tsv", [[1, 2], [3, 4], [5, 6]])
    famc("fit", "m.fam", "--data", "y=y.tsv", "--out", "fit")
    assert famc.table("export", "fit", "all").to_numpy().tolist() == [[7, own, -21] for own in y.sum(axis=1)]
    assert "axis k = 3" in famc("check", "m.fam", "--set", "k=4", status=2).stderr


def linear_problem(famc):
    _, truth = simulate(famc)
    rng = np.random.default_rng(1)
    for name, genes in (("expression.tsv", 120), ("other.tsv", 100)):
        values = rng.normal(size=(60, 6)) @ truth.T + 0.5 * rng.normal(size=(60, 120))
        save(famc, name, values[:, :genes], "c", "g")
    (famc.folder / "m.fam").write_text(LINEAR)
    return truth


def test_the_procedure_chooses_validates_and_refits(famc):
    truth = linear_problem(famc)
    (famc.folder / "run.toml").write_text('vary = ["leak=0.001,0.3"]\ngold = "gold.tsv"\ncontrols = true')
    command = ("network", "m.fam", *DATA, "--config", "run.toml", "--out", "out", "--stop", "convergence")
    famc(*command, "--starts", 1)
    assert (
        json.loads((famc.folder / "out/fit/summary.json").read_text())["options"]["leak"]
        in read(famc, "out/search.tsv").candidate[0]
    )

    tests = read(famc, "out/evaluation.tsv", index_col="test")
    assert tests.edges["validation"] == 18
    assert tests.prior_aupr["validation"] == pytest.approx(tests.chance["validation"], abs=0.03)
    assert tests.aupr["validation"] > 0.7
    assert tests.aupr["gold, whole prior"] == pytest.approx(
        score(famc, scores="out/scores.tsv")["aupr"], abs=1e-3
    )
    calibration = read(famc, "out/calibration.tsv")
    assert len(calibration) == 10 and calibration.aupr.iloc[-1] == tests.aupr["validation"]

    edges = read(famc, "out/edges.tsv")
    assert edges.score.is_monotonic_decreasing and len(edges) == truth.size
    genes, tfs = (edges[name].str[1:].astype(int) for name in ("gene", "tf"))
    assert list(edges.in_prior) == list((truth[genes, tfs] != 0) & (genes < 90))
    assert list(edges.sign[:90]) == list(truth[genes, tfs][:90])
    assert np.allclose(
        edges.sd, famc.table("export", "out/fit", "edge", "--stat", "sd").to_numpy()[genes, tfs]
    )
    assert np.allclose(
        read(famc, "out/fit/activity.tsv", index_col=0), famc.table("export", "out/fit", "activity")
    )
    assert "Took 2 of 2" in famc(*command, "--starts", 1, "--resume").stderr


def test_controls_score_as_chance_does(famc):
    """A shuffled prior may by chance name the right TF for a regulon, so there are many of them."""
    simulate(famc, genes=1200, tfs=30)
    (famc.folder / "m.fam").write_text(
        LINEAR.replace(
            "Normal(sum(tf, activity * effect)", "Normal(mean(cell, expression) + sum(tf, activity * effect)"
        )
    )
    famc("network", "m.fam", *DATA, "--controls", "--out", "out", "--stop", "convergence", "--starts", 1)
    tests = read(famc, "out/evaluation.tsv", index_col="test")
    assert tests.aupr["validation"] > 10 * tests.chance["validation"]
    assert tests.aupr[["shuffled prior", "no prior"]].max() < 2 * tests.chance["validation"]


def test_cross_validation_hides_each_known_edge_once(famc):
    linear_problem(famc)
    # This model only repeats its prior, so any edge that leaked would be found.
    (famc.folder / "m.fam").write_text(LINEAR.replace("effect^2", "abs(network)"))
    famc("network", "m.fam", *DATA, "--out", "out", "--cross-validate", "--stop", "convergence", "--steps", 5)
    folds = read(famc, "out/evaluation.tsv", index_col="test").filter(regex=r"fold \d", axis=0)
    assert list(folds.edges) == [18] * 5
    means = read(famc, "out/evaluation.tsv", index_col="test").loc["mean of folds"]
    for column in ("tf_aupr", "degree_aupr", "vote_aupr", "correlation_tf_aupr"):
        assert means[column] == pytest.approx(folds[column].mean(), abs=1e-3)
    assert folds.aupr.equals(folds.prior_aupr) and folds.aupr.max() < 0.2


def test_the_consensus_is_the_mean_of_the_fits_that_have_an_edge(famc):
    linear_problem(famc)
    famc("network", "m.fam", *DATA, "--data", "expression=other.tsv", "--out", "out", "--top", 7)
    both = pd.concat(famc.table("export", f"out/fit{n}", "edge") for n in (1, 2))
    assert np.allclose(read(famc, "out/scores.tsv", index_col=0), both.groupby(level=0, sort=False).mean())
    assert len(read(famc, "out/edges.tsv")) == 7
    stopped = json.loads((famc.folder / "out/fit1/summary.json").read_text())["steps"]
    search = read(famc, "out/search.tsv").iloc[0]
    assert search.status == "converged" or stopped <= search.steps


def test_the_importance_weighted_bound_is_the_evidence_under_an_exact_guide(famc):
    y = save(famc, "expression.tsv", np.random.default_rng(2).normal(size=(4, 10)), "c", "g").to_numpy()
    save(famc, "prior.tsv", np.eye(2)[np.arange(10) % 2])
    (famc.folder / "m.fam").write_text(
        "axis cell, gene, tf\ndata expression[cell, gene]\ndata network[gene, tf] default 0\n"
        "latent edge[gene, tf] ~ LogitNormal(network, 1)\nlatent level[gene] ~ Normal(0, 1)\n"
        "latent unused[gene] ~ SpikeSlab(0.3, 2)\nobserve expression ~ Normal(level, 1)"
    )
    done = famc("network", "m.fam", *DATA, "--out", "out", "--stop", "likelihood")
    bound = float(done.stderr.split("bound is ")[1].split(".\n")[0])
    assert bound == pytest.approx(stats.multivariate_normal(cov=np.eye(4) + 1).logpdf(y.T).sum(), abs=0.5)


def test_a_model_without_the_names_is_refused(famc):
    linear_problem(famc)
    (famc.folder / "m.fam").write_text(LINEAR.replace("let edge", "let link"))
    assert "edge[gene, tf]" in famc("network", "m.fam", *DATA, "--out", "out", status=2).stderr


@pytest.mark.parametrize("model", ["grn", "pmf_grn"])
def test_the_built_in_models_go_through_the_procedure(famc, model):
    simulate(famc)
    famc("network", model, *DATA, "--out", "out", "--max-steps", 200)
    validation = read(famc, "out/evaluation.tsv").iloc[0]
    assert validation.aupr > 0.7 and validation.prior_aupr < 0.25
    edges = read(famc, "out/edges.tsv")
    assert np.isfinite(edges[["score", "sd", "sign"]]).all(axis=None) and edges.sd.max() > 0
