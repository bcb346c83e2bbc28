"""`famc simulate` against SciPy, and `famc predict` against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

LAWS = {
    "Normal(1, 2)": stats.norm(1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "StudentT(7, 1, 2)": stats.t(7, 1, 2),
    "Laplace(1, 2)": stats.laplace(1, 2),
    "SoftLaplace(1, 2)": stats.hypsecant(1, 2),
    "Logistic(1, 2)": stats.logistic(1, 2),
    "LogNormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
    "HalfNormal(2)": stats.halfnorm(scale=2),
    "HalfCauchy(2)": stats.halfcauchy(scale=2),
    "Exponential(2)": stats.expon(scale=0.5),
    "Gamma(0.3, 2)": stats.gamma(0.3, scale=0.5),
    "InverseGamma(9, 2)": stats.invgamma(9, scale=2),
    "Beta(2, 3)": stats.beta(2, 3),
    "Bernoulli(0.3)": stats.bernoulli(0.3),
    "BernoulliLogit(1)": stats.bernoulli(1 / (1 + np.exp(-1))),
    "Binomial(20, 0.3)": stats.binom(20, 0.3),
    "Poisson(40)": stats.poisson(40),
    "NegativeBinomial(6, 2)": stats.nbinom(2, 0.25),
}
MIXTURES = [
    "ZeroInflated(-1, Poisson(5))",
    "DropoutNormal(1, 0.8, 0.5)",
    "SpikeSlab(0.3, 2)",
    "LaplaceMixture(0.3, 5, 1)",
]
FACTORS = [
    "mofa",
    "--size",
    "sample=150",
    "--size",
    "a.feature=60",
    "--size",
    "b.feature=30",
    "--set",
    "factor=3",
]


def read(famc, name):
    return pd.read_csv(famc.folder / name, sep="\t", index_col=0)


def test_draws_follow_their_distributions_and_declared_moments(famc):
    calls = [*LAWS, *MIXTURES]
    lines = ["axis i"]
    for k, call in enumerate(calls):
        lines += [f"data y{k}[i]", f"observe y{k} ~ {call}"]
        if "Cauchy" not in call:
            lines += [f"param v{k} = variance({call})"]
    (famc.folder / "laws.fam").write_text("\n".join(lines))
    famc("simulate", "laws.fam", "--size", "i=20000", "--out", "sim")
    for k, call in enumerate(calls):
        draws = read(famc, f"sim/y{k}.tsv").iloc[:, 0].to_numpy()
        if call in LAWS:
            points = np.quantile(draws, np.linspace(0.02, 0.98, 25), method="nearest")
            assert (draws[:, None] <= points).mean(0) == pytest.approx(LAWS[call].cdf(points), abs=0.015), (
                call
            )
        if "Cauchy" not in call:
            declared = float((famc.folder / f"sim/truth/v{k}.tsv").read_text())
            expected = (
                pytest.approx(LAWS[call].var(), rel=1e-5)
                if call in LAWS
                else pytest.approx(draws.var(), rel=0.08)
            )
            assert declared == expected, call


def test_data_follow_the_saved_latents_and_depend_on_the_seed_alone(famc):
    for out, more in {"one": [], "two": ["--threads", 2], "other": ["--seed", 1]}.items():
        done = famc("simulate", *FACTORS, "--fix", "a.y.variance=0.25", "--out", out, *more)
    assert "b.w.precision has a prior too vague" in done.stderr
    z, w, offset = (read(famc, f"one/truth/{name}.tsv") for name in ("z", "a.w", "a.y.offset"))
    y = read(famc, "one/a.y.tsv")
    assert (y - z @ w.T - offset.iloc[:, 0]).to_numpy().std() == pytest.approx(0.5, rel=0.03)
    assert (w == 0).any(axis=None)
    assert y.equals(read(famc, "two/a.y.tsv"))
    assert not y.equals(read(famc, "other/a.y.tsv"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["mofa", "--size", "sample=5"], "add --size view.feature=N"),
        ([*FACTORS, "--size", "cell=5"], "the axes that need a size are sample"),
        ([*FACTORS, "--size", "sample=1.5"], "a whole number"),
        ([*FACTORS, "--fix", "a.y.variance=0"], "must be positive"),
        ([*FACTORS, "--fix", "noise=1"], "no such variable"),
        ([*FACTORS, "--fix", "z=100", "--set", "likelihood=Counts"], "some draws are infinite"),
        ([*FACTORS, "--size", "x/y.feature=3"], "names files too"),
        (["mefisto", "--size", "sample=5", "--size", "feature=5"], "add --data covariates=PATH"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(famc, options, message):
    assert message in famc("simulate", *options, "--out", "sim", status=2).stderr
    assert not (famc.folder / "sim").exists()


def test_earlier_files_are_kept_unless_told_otherwise(famc):
    famc("simulate", *FACTORS, "--out", "sim")
    before = read(famc, "sim/a.y.tsv")
    assert "--overwrite" in famc("simulate", *FACTORS, "--seed", 1, "--out", "sim", status=2).stderr
    assert before.equals(read(famc, "sim/a.y.tsv"))
    famc("simulate", *FACTORS, "--seed", 1, "--out", "sim", "--overwrite")
    assert not before.equals(read(famc, "sim/a.y.tsv"))


def test_the_predictive_sd_adds_the_noise_to_the_posterior(famc):
    (famc.folder / "m.fam").write_text(
        "axis i\ndata y[i]\nlatent m ~ Normal(0, 1)\nobserve y ~ Normal(m, 2)\n"
    )
    (famc.folder / "y.csv").write_text("i,y\na,1\nb,2\nc,NA\nd,0\ne,3\n")
    famc("fit", "m.fam", "--data", "y=y.csv", "--out", "fit")
    assert famc.table("predict", "fit", "y", "--stat", "sd").y["c"] == pytest.approx(
        np.sqrt(4 + 0.5), rel=2e-3
    )


def test_new_samples_are_placed_with_the_training_loadings_and_means(famc):
    famc("simulate", *FACTORS, "--fix", "a.w.share=0.5", "--fix", "b.w.share=0.5", "--out", "sim")
    a, b = (100 + 5 * read(famc, f"sim/{view}.y.tsv") for view in "ab")
    a[:120].to_csv(famc.folder / "a.csv")
    b[:120].to_csv(famc.folder / "b.csv")
    famc(
        "fit",
        "mofa",
        "--data",
        "a=a.csv",
        "--data",
        "b=b.csv",
        "--set",
        "factor=3",
        "--starts",
        1,
        "--out",
        "fit",
    )

    # Samples from one end of a factor have a mean of their own, which must not be taken off them.
    z = famc.table("export", "fit", "z")
    chosen = z.index[z.iloc[:, 0] > 0.5]
    a.loc[chosen].assign(unknown=1).iloc[:, ::-1].T.to_csv(famc.folder / "again.csv")
    b.loc[chosen].to_csv(famc.folder / "again_b.csv")
    placed = famc.table("predict", "fit", "z", "--data", "a=again.csv", "--data", "b=again_b.csv")
    assert placed.loc[chosen].to_numpy() == pytest.approx(z.loc[chosen].to_numpy(), abs=0.03)

    a[120:].to_csv(famc.folder / "new.csv")
    mean, sd = (
        famc.table("predict", "fit", "b", "--data", "a=new.csv", "--stat", stat) for stat in ("mean", "sd")
    )
    assert ((b[120:] - mean) / sd).to_numpy().std() == pytest.approx(1, abs=0.1)
    assert (b[120:] - mean).to_numpy().std() < 0.8 * (b - b.mean()).to_numpy().std()

    a[120:].add_prefix("other").to_csv(famc.folder / "strangers.csv")
    assert (
        "no label of 'a.feature'" in famc("predict", "fit", "z", "--data", "a=strangers.csv", status=2).stderr
    )
