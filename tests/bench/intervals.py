"""famc's sds beside those of long MCMC runs and of NumPyro's mean field, and how often its intervals cover."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import peers
from driver import Fit
from trial import Result, SkipError, Trial
from workloads import DATA, Tables, labelled, saved

POSTERIORDB = ("kidiq", "earnings", "sblrc", "mesquite", "nes2000", "ark", "kilpisjarvi")
START = """
axis row, column
data x[row, column]
data y[row]
data prior_mean[column]
data prior_sd[column]
latent b[column] ~ Normal(prior_mean, prior_sd)
"""
MODELS = {
    "normal": "latent noise ~ HalfCauchy(100)\nobserve y ~ Normal(sum(column, x * b), noise)",
    "logistic": "observe y ~ BernoulliLogit(sum(column, x * b))",
    "counts": "latent concentration ~ LogNormal(0, 2)\n"
    "observe y ~ NegativeBinomial(exp(sum(column, x * b)), concentration)",
    "hierarchical": "axis group\ndata member[row, group]\nlatent spread ~ HalfCauchy(1)\n"
    "latent shift[group] ~ Normal(0, spread)\nlatent noise ~ HalfCauchy(100)\n"
    "observe y ~ Normal(sum(column, x * b) + sum(group, member * shift), noise)",
}


@dataclass
class Regression:
    kind: str
    tables: Tables
    reference: np.ndarray | None = None  # Stan's sds


def generated(kind: str, seed: int) -> Regression:
    """An intercept, an uncentred age, and three correlated covariates."""
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [np.ones(600), rng.normal(50, 10, 600), rng.normal(size=(600, 3)) + rng.normal(size=(600, 1))]
    )
    signal, member = x @ [-1, 0.03, 0.5, -0.5, 0], np.eye(30)[np.arange(600) % 30]
    y = {
        "logistic": signal + rng.logistic(size=600) > 0,
        "counts": rng.poisson(rng.gamma(3, np.exp(signal) / 3)),
        "hierarchical": signal + member @ rng.normal(size=30) + rng.normal(size=600),
    }[kind]
    columns = labelled(np.array([[0.0, 10.0]] * 5), "c", "").set_axis(["prior_mean", "prior_sd"], axis=1)
    tables = {
        "x": labelled(x, "r", "c"),
        "y": labelled(np.asarray(y, float)[:, None], "r", "").set_axis(["y"], axis=1),
    }
    tables |= {name: columns[[name]] for name in columns}
    return Regression(
        kind, tables | ({"member": labelled(member, "r", "g")} if kind == "hierarchical" else {})
    )


def public(name: str) -> Regression:
    if not (DATA / "posteriordb").is_dir():
        raise SkipError(f"posteriordb is not in {DATA}")
    table, truth = (
        pd.read_csv(DATA / f"posteriordb/{name}_{part}.tsv.gz", sep="\t", index_col=0)
        for part in ("data", "reference")
    )
    tables = {"x": table.drop(columns="y"), "y": table[["y"]]} | {
        key: truth[[key]] for key in ("prior_mean", "prior_sd")
    }
    return Regression("normal", tables, truth["sd"].to_numpy())


def numpyro_sds(kind: str, data: dict[str, np.ndarray]) -> list[tuple[np.ndarray, float]]:
    """The sds of the coefficients and the seconds, compiling included, of NUTS and then of the mean field."""
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide, init_to_value

    numpyro.enable_x64()

    def model() -> None:
        signal = data["x"] @ numpyro.sample("b", dist.Normal(data["prior_mean"], data["prior_sd"]))
        if kind == "hierarchical":
            spread = numpyro.sample("spread", dist.HalfCauchy(1))
            signal += data["member"] @ numpyro.sample("shift", dist.Normal(0, spread).expand([30]))
        if kind == "logistic":
            likelihood = dist.BernoulliLogits(signal)
        elif kind == "counts":
            likelihood = dist.NegativeBinomial2(
                jax.numpy.exp(signal), numpyro.sample("c", dist.LogNormal(0, 2))
            )
        else:
            likelihood = dist.Normal(signal, numpyro.sample("noise", dist.HalfCauchy(100)))
        numpyro.sample("y", likelihood, obs=data["y"])

    start = time.perf_counter()
    chain = MCMC(NUTS(model, dense_mass=True), num_warmup=1000, num_samples=4000, progress_bar=False)
    chain.run(jax.random.key(0))
    draws = {name: np.asarray(values) for name, values in chain.get_samples().items()}
    middle = time.perf_counter()
    # It starts at the right means, so that only its sds are on trial.
    means = {name: values.mean(0) for name, values in draws.items()}
    guide = autoguide.AutoNormal(model, init_loc_fn=init_to_value(values=means))
    svi = SVI(model, guide, numpyro.optim.Adam(lambda step: 0.02 * 0.9997**step), Trace_ELBO())
    scales = np.asarray(svi.run(jax.random.key(0), 20000, progress_bar=False).params["b_auto_scale"])
    return [(draws["b"].std(0), middle - start), (scales, time.perf_counter() - middle)]


def against_mcmc(name: str, trial: Trial) -> Result:
    problem = public(name) if name in POSTERIORDB else generated(name, trial.seed)
    (trial.folder / "m.fam").write_text(START + MODELS[problem.kind])
    fit = Fit(trial.folder / "m.fam", saved(problem.tables, trial.folder, "tsv"))
    start = time.perf_counter()
    ours = fit.table("export", "b", "--stat", "sd").to_numpy()[:, 0], fit.wall + time.perf_counter() - start
    data = {key: table.to_numpy(float).squeeze() for key, table in problem.tables.items()}
    nuts, mean_field = peers.apart(numpyro_sds, problem.kind, data)
    reference = nuts[0] if problem.reference is None else problem.reference
    figures = "; ".join(
        f"{who} {min(sds / reference):.3f} to {max(sds / reference):.3f} in {seconds:.2f} s"
        for who, (sds, seconds) in {"famc": ours, "mean field": mean_field, "NUTS": nuts}.items()
    )
    return Result(bool(np.all(abs(ours[0] / reference - 1) < 0.1)), figures)


def covered(model: str, trial: Trial, rng: np.random.Generator) -> list[float]:
    """Of one data set, with sparse loadings, two correlated covariates and a tenth of its entries held out."""
    samples, features = (40, 30) if trial.small else (150, 300)
    is_counts = model == "glm_pca"
    view = "counts" if is_counts else "rna"
    x = rng.normal(size=(samples, 2)) @ [[1, 0.8], [0, 0.6]]
    effect = rng.normal(0, 0.3, (features, 2))
    loadings = rng.normal(0, 0.5 if is_counts else 1, (4, features)) * (rng.random((4, features)) < 0.4)
    signal = rng.normal(size=(samples, 4)) @ loadings + x @ effect.T
    signal = np.exp(2 + signal) if is_counts else signal
    y = rng.poisson(signal) if is_counts else rng.normal(signal)
    hidden = rng.random(y.shape) < 0.1
    tables = {view: labelled(np.where(hidden, np.nan, y), "s", "f"), "covariates": labelled(x, "s", "c")}
    if model == "mofa_plus":
        tables["group"] = pd.DataFrame({"group": list("ab") * (samples // 2)}, tables[view].index)
    fit = Fit(model, saved(tables, trial.folder, "tsv"))

    def moments(command: str, name: str) -> list[np.ndarray]:
        return [fit.table(command, name, "--stat", stat).to_numpy() for stat in ("mean", "sd")]

    # The models give effects for one sd of a covariate, in units of a Gaussian view's spread.
    spread = 1 if is_counts else np.sqrt(tables[view].var(ddof=0).mean())
    effects, effect_sds = moments("export", "known.effect" if is_counts else "rna.known.effect")
    means, sds = moments("predict", view)
    noise = means
    if not is_counts:
        variances = fit.table("export", "rna.y.variance").to_numpy().reshape(-1, features)
        noise = spread**2 * np.tile(variances, (samples // len(variances), 1))
    errors = [
        (effects - effect * x.std(0) / spread) / effect_sds,
        (means - signal) / np.sqrt(sds**2 - noise),
        ((means - y) / sds)[hidden],
    ]
    return [float(np.mean(abs(error) < 1.96)) for error in errors]


def coverage(model: str, trial: Trial) -> Result:
    """The mean of five data sets: within one, all the features err together."""
    rng = np.random.default_rng(trial.seed)
    found = np.mean([covered(model, trial, rng) for _ in range(5)], axis=0)
    figures = "95% intervals cover {:.3f} of effects, {:.3f} of the signal and {:.3f} of held-out entries"
    return Result(bool(np.all((found > 0.92) & (found < 0.975))), figures.format(*found) + " (0.92 to 0.975)")
