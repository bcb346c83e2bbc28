"""`famc top`, `enrich` and `associate`, against SciPy and on data with nothing to find."""

import io

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from test_compare import FACTORS
from test_network import DATA, simulate

POISSON = """
axis sample, gene
axis factor = 3
data y[sample, gene]
latent z[sample, factor] ~ Gamma(1, 1)
param w[gene, factor] : positive
observe y ~ Poisson(exp(log_size_factor(y, sample, gene)) * sum(factor, z * w))
"""


def frame(values, row="s", column="g"):
    return pd.DataFrame(values).add_prefix(column).add_prefix(row, axis=0)


def fit(famc, y, model="mofa", factors=3, *options):
    frame(y).to_csv(famc.folder / "y.csv")
    if "\n" in model:
        (famc.folder / "m.fam").write_text(model)
        model = "m.fam"
    famc(
        "fit",
        model,
        "--data",
        "y=y.csv",
        "--set",
        f"factor={factors}",
        "--starts",
        1,
        "--out",
        "fit",
        *options,
    )


def ask(famc, *arguments):
    return pd.read_csv(io.StringIO(famc(*arguments).stdout), sep="\t")


def write_sets(famc, sets):
    lines = [
        "\t".join([name, "about", *(f"g{index}" for index in members)]) for name, members in sets.items()
    ]
    (famc.folder / "sets.gmt").write_text("\n".join(lines) + "\n")


def normal_scores(values):
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))


@pytest.fixture
def planted(famc):
    """Two factors in 200 genes. The first raises genes 0 to 19, and lowers 20 to 39."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(90, 2))
    w = rng.normal(size=(200, 2)) * (rng.random((200, 2)) < 0.3) * 0.7
    w[:40, 0] = np.repeat([2.5, -1.5], 20) + rng.normal(size=40) / 4
    fit(famc, z @ w.T + rng.normal(size=(90, 200)))
    return famc.table("export", "fit", "z")


def test_top_features_are_the_largest_weights_of_the_active_factors(famc, planted):
    top = ask(famc, "top", "fit", "--count", 7)
    assert list(top.columns) == ["factor", "view", "feature", "weight", "sd"]
    assert list(top.factor) == ["factor1"] * 7 + ["factor2"] * 7 and set(top.view) == {"y"}
    means, sds = (famc.table("export", "fit", "y.w", "--stat", stat) for stat in ("mean", "sd"))
    for factor, own in top.groupby("factor"):
        assert list(own.feature) == list(means[factor].abs().nlargest(7).index)
        assert_allclose(own.weight, means[factor][own.feature], rtol=1e-4)
        assert_allclose(own.sd, sds[factor][own.feature], rtol=1e-4)
    assert len(ask(famc, "top", "fit", "--count", 1000)) == 400


def test_non_negative_factors_show_their_markers_and_each_explains_something(famc):
    """Genes 0 to 29 mark three kinds of sample, 30 to 49 are abundant in all, and the rest are rare."""
    rng = np.random.default_rng(1)
    kinds = np.repeat([0, 1, 2], [70, 35, 15])
    rates = np.tile(np.r_[np.full(30, 0.5), np.full(20, 100), np.full(150, 0.02)], (120, 1))
    rates[:, :30] += 20 * (kinds[:, None] == np.arange(30) // 10)
    fit(famc, rng.poisson(rates * rng.lognormal(0, 0.5, (120, 1))), POISSON)
    assert famc.table("export", "fit", "w")["factor1"].idxmax() in [f"g{index}" for index in range(30, 50)]
    top = ask(famc, "top", "fit")
    found = top.feature.str[1:].astype(int).groupby(top.factor).apply(sorted)
    assert sorted(found) == [list(range(first, first + 10)) for first in (0, 10, 20)]
    assert top.weight.between(0.2, 1).all()
    assert (
        pd.read_csv(famc.folder / "fit/variance_explained.tsv", sep="\t").variance_explained_percent > 10
    ).all()

    write_sets(famc, {"markers": range(10), "abundant": range(30, 50)})
    sets = ask(famc, "enrich", "fit", "sets.gmt").query("direction == 'up'").set_index(["set", "factor"])
    assert list(sets.p["markers"].index) == [found.index[[genes[0] == 0 for genes in found]][0]]


def test_enrichment_is_the_test_that_its_formula_gives(famc, planted):
    sets = {
        "raised": range(20),
        "lowered": range(20, 40),
        "others": range(100, 150),
        "tiny": [1, 2, 900, 901, 902],
    }
    write_sets(famc, sets | {"raised": [*range(20), 1000]})
    assert "1 of the 4 sets are left out" in famc("enrich", "fit", "sets.gmt").stderr
    found = ask(famc, "enrich", "fit", "sets.gmt")
    assert list(found.columns) == ["factor", "view", "set", "size", "direction", "p", "fdr"]
    hits = found[found.fdr < 0.01]
    assert hits[["factor", "set", "size", "direction"]].values.tolist() == [
        ["factor1", "raised", 20, "up"],
        ["factor1", "lowered", 20, "down"],
    ]
    assert_allclose(found.fdr, stats.false_discovery_control(found.p), rtol=1e-4)

    y = stats.zscore(pd.read_csv(famc.folder / "y.csv", index_col=0).to_numpy())
    weights = famc.table("export", "fit", "y.w")
    for test in found.itertuples():
        z = stats.zscore(planted[test.factor].to_numpy())
        residuals = y - np.outer(z, z @ y / 90)
        inside = np.isin(np.arange(200), sets[test.set])
        contrast = np.where(inside, 1 / inside.sum(), -1 / (~inside).sum())
        inflation = max(np.var(residuals @ contrast) / (residuals.var(axis=0) @ contrast**2), 1)
        scores = normal_scores(weights[test.factor])
        variance = max(scores[inside].var(ddof=1), 1) / inside.sum() + 1 / (~inside).sum()
        assert test.p == pytest.approx(
            2 * stats.t.sf(abs(scores @ contrast) / np.sqrt(inflation * variance), 88), rel=0.01
        )


@pytest.mark.parametrize("model", ["mofa", FACTORS], ids=["sparse", "dense"])
def test_sets_of_correlated_genes_are_not_enriched_by_chance(famc, model):
    """Each set is a module with noise of its own in common, and the factors take no notice of the modules."""
    rng = np.random.default_rng(2)
    samples, modules, size = 60, 150, 12
    w = rng.normal(size=(modules * size, 4)) * (rng.random((modules * size, 4)) < 0.2)
    noise = np.repeat(rng.normal(size=(samples, modules)), size, axis=1) + rng.normal(
        size=(samples, modules * size)
    )
    fit(famc, rng.normal(size=(samples, 4)) @ w.T * 1.5 + noise, model, 4)
    sets = {f"m{index}": range(index * size, (index + 1) * size) for index in range(modules)}
    write_sets(famc, sets)
    found = ask(famc, "enrich", "fit", "sets.gmt")
    assert len(found) == 4 * modules
    assert (found.p < 0.05).mean() < 0.05 and (found.fdr < 0.1).sum() == 0

    scores = famc.table("export", "fit", "y.w" if model == "mofa" else "w").apply(normal_scores).to_numpy()
    as_if_independent = 2 * stats.norm.sf(
        np.abs(scores.reshape(modules, size, 4).mean(axis=1)) * np.sqrt(size)
    )
    assert (as_if_independent < 0.05).mean() > 0.15


def test_sets_and_samples_match_across_respellings(famc, planted):
    write_sets(famc, {"raised": range(20), "others": range(100, 150)})
    known = pd.DataFrame({"level": planted["factor1"] ** 3})
    known.to_csv(famc.folder / "known.csv")
    known.rename(index=str.upper).to_csv(famc.folder / "upper.csv")
    (famc.folder / "upper.gmt").write_text((famc.folder / "sets.gmt").read_text().replace("\tg", "\tG"))
    for command, plain, upper in [
        ("enrich", "sets.gmt", "upper.gmt"),
        ("associate", "known.csv", "upper.csv"),
    ]:
        done = famc(command, "fit", upper)
        assert done.stdout == famc(command, "fit", plain).stdout and f"note: {upper}" in done.stderr


def test_what_cannot_be_enriched_is_refused(famc, planted):
    (famc.folder / "other.gmt").write_text("set\tabout\tA\tB\tC\tD\tE\tF\n")
    refusal = famc("enrich", "fit", "other.gmt", status=2).stderr
    assert "'A', 'B'" in refusal and "'g0', 'g1'" in refusal
    assert "not a GMT file" in famc("enrich", "fit", "y.csv", status=2).stderr


def test_associations_are_scipy_s(famc, planted):
    rng = np.random.default_rng(3)
    z = planted["factor1"].to_numpy()
    known = pd.DataFrame(
        {
            "year": 2000 + z + rng.normal(size=90),
            "kind": np.array(["low", "middle", "high"])[np.digitize(z + rng.normal(size=90), [-0.5, 0.5])],
            "cluster": rng.permutation(12)[np.argsort(np.argsort(planted["factor2"].to_numpy())) * 12 // 90],
            "name": [f"patient {index}" for index in range(90)],
            "site": "here",
        },
        planted.index,
    )
    known.loc[["s3", "s4"], ["year", "kind"]] = np.nan
    known.iloc[:9:-1].combine_first(known.iloc[2:5]).sample(frac=1, random_state=0).to_csv(
        famc.folder / "known.csv"
    )
    known.iloc[[0, 1, 5, 6, 7, 8, 9], :2] = np.nan
    said = famc("associate", "fit", "known.csv").stderr
    assert (
        "covers 83 of the 90" in said
        and "'cluster' are taken as categories" in said
        and "'name', 'site'" in said
    )
    found = ask(famc, "associate", "fit", "known.csv")
    assert list(found.columns) == ["factor", "column", "r2", "p", "fdr"] and len(found) == 6
    for test in found.itertuples():
        rows = known[test.column].notna() & ~known.index.isin(
            [f"s{index}" for index in (0, 1, 5, 6, 7, 8, 9)]
        )
        x, values = known[test.column][rows], planted[test.factor][rows]
        ranked = pd.Series(normal_scores(planted[test.factor]), planted.index)[rows]
        if test.column == "year":
            r2, p = stats.pearsonr(x, values)[0] ** 2, stats.pearsonr(x, ranked)[1]
        else:
            r2 = values.groupby(x).transform("mean").var() / values.var()
            p = stats.f_oneway(*(group for _, group in ranked.groupby(x)))[1]
        assert (test.r2, np.log(test.p)) == pytest.approx((r2, np.log(p)), rel=1e-3, abs=1e-4)
    assert_allclose(found.fdr, stats.false_discovery_control(found.p), rtol=1e-4)
    assert found[found.fdr < 1e-4][["factor", "column"]].values.tolist() == [
        ["factor1", "year"],
        ["factor1", "kind"],
        ["factor2", "cluster"],
    ]
    assert "nothing to test" in famc("associate", "fit", "known.csv:site", status=2).stderr

    digits = pd.DataFrame({"cluster": pd.Categorical((7 * known.cluster + 100).astype(str))}, known.index)[
        rows
    ]
    anndata.AnnData(obs=digits).write_h5ad(famc.folder / "known.h5ad")
    assert_allclose(ask(famc, "associate", "fit", "known.h5ad").r2, found.query("column == 'cluster'").r2)


def test_unrelated_columns_are_not_associated_with_a_factor_of_few_samples(famc):
    rng = np.random.default_rng(4)
    z = rng.normal(size=(80, 2)) / 4 + 6 * (np.arange(80)[:, None] // 2 == [0, 1])
    fit(famc, z @ rng.normal(size=(2, 50)) + rng.normal(size=(80, 50)) / 4, "mofa", 2)
    skewed = frame(rng.lognormal(0, 2, (80, 400)), column="x")
    rare = frame(np.where(rng.random((80, 400)).argsort(axis=0) < 2, "yes", "no"), column="r")
    pd.concat([skewed, rare], axis=1).to_csv(famc.folder / "known.csv")
    found = ask(famc, "associate", "fit", "known.csv")
    assert len(found) == 1600
    assert 0.03 < (found.p < 0.05).mean() < 0.07 and (found.p < 0.001).sum() <= 5
    plain = stats.f.sf(78 * found.r2 / (1 - found.r2), 1, 78)
    assert (plain < 0.001).sum() > 30


def test_a_network_is_tested_by_the_activities_of_its_tfs(famc):
    activity, _ = simulate(famc)
    famc("fit", "grn", *DATA, "--set", "program=1", "--steps", 150, "--out", "fit")
    known = pd.DataFrame({"treated": np.where(activity[:, 2] > 0, "yes", "no")}).add_prefix("c", axis=0)
    known.to_csv(famc.folder / "known.csv")
    for name, words in [("activity", []), ("activity", ["activity"]), ("drive", ["drive"])]:
        found = ask(famc, "associate", "fit", "known.csv", *words).set_index("factor")
        values = famc.table("export", "fit", name)
        assert_allclose(
            found.r2[values.columns], values.corrwith(known.treated == "yes") ** 2, rtol=1e-3, atol=1e-6
        )
        assert found.p.idxmin() == "t2"
    assert "\n  activity\n" in famc("associate", "fit", "known.csv", "edge", status=2).stderr + "\n"
