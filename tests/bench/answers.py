"""The parts that judge whole fits: how good the answer is, and how soon it comes."""

import importlib.util

import numpy as np
import pandas as pd
import peers
import workloads
from driver import Fit
from trial import Result, SkipError, Trial
from workloads import Synthetic, saved


def fit_synthetic(model: str, features: int, trial: Trial) -> tuple[Synthetic, Fit, tuple[float, float]]:
    truth = workloads.cellij_synthetic(40 if trial.small else features, trial.seed)
    fit = Fit(model, saved(truth.views, trial.folder), "--set", "factor=20")
    z = fit.table("export", "z").loc[truth.views["a"].index]
    w = pd.concat(
        fit.table("export", f"{name}.w").loc[view.columns, z.columns] for name, view in truth.views.items()
    )
    return truth, fit, workloads.recovery(truth, z.to_numpy(), w.to_numpy())


def quality(scores: tuple[float, float]) -> str:
    return f"correlation {scores[0]:.4f}, F1 {scores[1]:.4f}"


def recovery(model: str, features: int, least: tuple[float, float], trial: Trial) -> Result:
    _, fit, scores = fit_synthetic(model, features, trial)
    holds = scores[0] >= least[0] and scores[1] >= least[1] and fit.converged
    ending = f"{fit.summary['status']} in {fit.summary['steps']} steps, {fit.wall:.2f} s"
    return Result(holds, f"{quality(scores)} (at least {least}), {ending}")


def imputation(fraction: float, most: float, trial: Trial) -> Result:
    """The mean of three masks."""
    if not workloads.DATA.is_dir():
        raise SkipError("the public data sets are not at ../shared/data")
    errors, seconds = [], []
    for mask in range(1 if trial.small else 3):
        views, hidden = workloads.cll_holdout(fraction, 3 * trial.seed + mask)
        fit = Fit("cellij", saved(views, trial.folder, "tsv"), "--set", "mutations.likelihood=Binary")
        predicted = fit.table("predict", "drugs.y").loc[hidden.index, hidden.columns]
        errors.append(np.sqrt(np.mean((predicted - hidden).to_numpy()[hidden.notna()] ** 2)))
        seconds.append(fit.wall)
    error = float(np.mean(errors))
    return Result(error <= most, f"RMSE {error:.4f} (at most {most}), {np.mean(seconds):.2f} s a fit")


def race(model: str, peer: str, features: int, least: float, trial: Trial) -> Result:
    """famc's whole process, compiling included, against the peer's fit alone. Its answer must be as good."""
    truth, fit, ours = fit_synthetic(model, features, trial)
    seconds, z, w = peers.apart(
        {"mofapy2": peers.mofapy2_fit, "MOFA-FLEX": peers.mofaflex_fit}[peer], truth.views
    )
    theirs = workloads.recovery(truth, z, w)
    ratio = seconds / fit.wall
    as_good = all(our >= their - 0.005 for our, their in zip(ours, theirs, strict=True))
    figures = f"{fit.wall:.2f} s ({quality(ours)}), {peer} {seconds:.2f} s ({quality(theirs)}): {ratio:.1f}x"
    return Result(ratio >= least and fit.converged and as_good, f"{figures} (at least {least}x)", ratio)


def against_mofapy2(features: int, least: float, trial: Trial) -> Result:
    return race("mofa", "mofapy2", features, least, trial)


def against_mofaflex(features: int, least: float, trial: Trial) -> Result:
    if not importlib.util.find_spec("mofaflex"):
        raise SkipError("MOFA-FLEX is large, so only `./dev bench mofaflex` installs it")
    return race("cellij", "MOFA-FLEX", features, least, trial)
