"""The functions that fit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Unpack

import pandas as pd

from famc import _core
from famc._calls import Runner, warn
from famc._fit import Fit, load
from famc._frames import frame, labelled
from famc._inputs import Data, Sources
from famc._models import program
from famc._options import (
    FitOptions,
    Path,
    Resources,
    Values,
    choice,
    entries,
    fit_options,
    given,
    number,
    output,
    text_of,
    whole,
)

Variations = Mapping[str, Iterable[str | float]]


def fit(model: Path, data: Data, *, set: Values | None = None, **options: Unpack[FitOptions]) -> Fit:
    """Fits a model until it converges. An interrupt returns the fit so far.

        fit = famc.fit("mofa", {"rna": adata, "drugs": frame}, set={"factor": 10})
        fit = famc.fit("glm_pca", {"counts": (adata, "layers/counts")}, most_variable={"gene": 2000})

    Args:
        model: a name from `models()`, the path of a .fam file, or a model's text.
        data: a MuData, or a mapping from the model's names to their data, which are matched by label. Each is an
            AnnData, a data frame, a series, a NumPy, SciPy or xarray array, a mapping of sets, a number or a path.
            A pair such as (adata, "obs/batch") picks a part.
        set: values for the model's options, and sizes for its axes.
        keep: for an axis, a series that is true of the labels to keep.
        most_variable: for an axis, how many of its features to keep.
        labels: for an axis, a series of other names.
        transpose: for an input, whether its columns are its first axis.
        drop_incomplete: axes whose labels are left out if an input lacks them.
        guide: whether latents that overlap get joint guides: "auto", "independent" or "joint".
        out: a folder for the fit and its checkpoints, with `resume`, `overwrite` and `checkpoint_every`.
        seed: 0 by default.
        threads: by default the cores available. It changes no result.
        memory: the most bytes to hold beside the caller's own.
        verbose: whether to print how the inputs were understood, and to show progress.

    `device`, `steps`, `max_steps`, `starts`, `batch`, `rate`, `beta1`, `beta2`, `clip` and `kl_weight` are the
    command's options of those names, and are rarely needed.

    Raises:
        Error: the model, the data or the options are wrong.
        RuntimeError: the fit diverged.
    """
    chosen = given(options, FitOptions)
    run, fitted = Runner(chosen), program(model, set, options.get("guide"))
    arguments = fit_options(chosen), output(chosen)
    with Sources() as sources:
        inputs = sources.inputs(data, chosen)
        result = run(lambda call: _core.fit(fitted, inputs, *arguments, call), ends_early=True)
    if result.status == "diverged":
        raise RuntimeError(f"the fit diverged at step {result.steps}: {result.failure}")
    furthest = f" '{result.unsettled}' is furthest from its optimum." if result.unsettled else ""
    if result.status == "interrupted":
        warn(f"interrupted at step {result.steps}: this is the fit so far, and its factors are not sorted")
    elif result.status == "stalled":
        warn(f"not converged in {result.steps} steps, and more have stopped helping.{furthest}")
    elif result.status == "max_steps" and "steps" not in chosen:
        warn(f"not converged in {result.steps} steps; try a larger max_steps=.{furthest}")
    return Fit(result, run)


def _candidates(
    programs: Sequence[_core.Program],
    inputs: _core.Inputs,
    options: Mapping[str, Any],
    vary: Variations | None,
    random: int | None,
) -> list[_core.Candidate]:
    variations = []
    for name, values in entries("vary", vary):
        texts = [] if isinstance(values, str) or not isinstance(values, Iterable) else [*map(text_of, values)]
        if not texts:
            raise _core.Error(f'vary["{name}"]: expected a list of values, not {values!r}')
        variations.append(("kl-weight" if name == "kl_weight" else name, texts))
    count = None if random is None else whole("random", random)
    return _core.candidates(programs, inputs, fit_options(options), variations, count)


def compare(
    models: Path | Sequence[Path] | Mapping[str, Path],
    data: Data,
    *,
    set: Values | None = None,
    vary: Variations | None = None,
    random: int | None = None,
    seeds: int = 1,
    holdout: float | None = None,
    **options: Unpack[FitOptions],
) -> pd.DataFrame:
    """Ranks models by how they predict held-out entries, and returns what comparison.tsv holds, best first.

        famc.compare(["cellij", "mofa"], {"rna": adata}, vary={"factor": [5, 10]})

    Args:
        models: one or several, as in `fit`. A mapping gives them names.
        vary: values to try for options, axes or "kl_weight", in every combination.
        random: try only so many of the combinations.
        seeds: fits of each candidate.
        holdout: the share of the entries; by default 0.1, or 500,000 of a larger matrix.

    The rest is as in `fit`. With `out`, a comparison that was interrupted can be resumed.
    """
    chosen, guide = given(options, FitOptions), options.get("guide")
    if isinstance(models, Mapping):
        programs = [program(model, set, guide, name) for name, model in models.items()]
    else:
        listed = enumerate([models] if isinstance(models, str | os.PathLike) else models, 1)
        programs = [
            program(model, set, guide, f"model{at}" if "\n" in str(model) else None) for at, model in listed
        ]
    if not programs:
        raise _core.Error("give at least one model")
    how, folder = _core.CompareOptions(), output(chosen)
    how.seeds = whole("seeds", seeds)
    if holdout is not None:
        how.holdout = number("holdout", holdout, "a number between 0 and 1", lambda x: 0 < x < 1)
    with Sources() as sources:
        inputs = sources.inputs(data, chosen)
        candidates = _candidates(programs, inputs, chosen, vary, random)
        table = frame(Runner(chosen)(lambda call: _core.compare(candidates, inputs, how, folder, call)))
    for failed in table[table["seeds"] == 0].itertuples():
        warn(f"{failed.candidate} could not be scored: {failed.note}")
    return table


@dataclass(frozen=True, repr=False)
class Network:
    """What `network` finds. Each table is as the command's file of that name."""

    edges: pd.DataFrame
    scores: pd.DataFrame
    """Genes by TFs."""
    evaluation: pd.DataFrame
    search: pd.DataFrame
    calibration: pd.DataFrame
    probabilities: pd.DataFrame
    fits: list[Fit]
    """One for each expression matrix."""

    def __repr__(self) -> str:
        genes, tfs = self.scores.shape
        return f"A network of {genes:,} genes and {tfs:,} TFs\n{self.evaluation.to_string(index=False)}"


def network(
    model: Path,
    data: Data,
    *,
    set: Values | None = None,
    vary: Variations | None = None,
    random: int | None = None,
    stop: Literal["validation", "likelihood", "convergence"] | None = None,
    cross_validate: bool = False,
    controls: bool = False,
    gold: Any = None,
    groups: Any = None,
    top: int | None = None,
    **options: Unpack[FitOptions],
) -> Network:
    """Tunes, fits and validates a gene regulatory network.

        found = famc.network("grn", {"expression": adata, "network": prior})

    Args:
        data: "expression" may be a list of data sets, whose consensus is then taken. "network" is a data frame of
            genes by TFs or of edges, or a path.
        stop: what ends the last fit.
        cross_validate: repeat it all without each fifth of the genes.
        controls: also fit a shuffled, an absent and a noisy prior.
        gold: a network to score against, which steers nothing.
        groups: a series along the genes, or PATH[:COLUMN]. Each group, such as an operon, is hidden whole.
        top: the length of the edge list.

    The rest is as in `compare`.
    """
    chosen = given(options, FitOptions)
    run, how, folder = Runner(chosen), _core.NetworkOptions(), output(chosen)
    how.cross_validate, how.controls = cross_validate, controls
    if stop is not None:
        how.stop = choice("stop", stop, _core.StopAt)
    if top is not None:
        how.top = whole("top", top)
    with Sources() as sources:
        how.gold = sources.file("gold", gold)
        how.groups = sources.file("groups", groups.to_frame() if isinstance(groups, pd.Series) else groups)
        inputs = sources.inputs(data, chosen)
        count = sum(name == "expression" for name, _ in inputs.bindings)
        candidates = _candidates([program(model, set, options.get("guide"))], inputs, chosen, vary, random)
        tables, scores, results, files = run(
            lambda call: _core.network(candidates, inputs, how, folder, call)
        )
    fits = [Fit(result, run) for result in results]
    if folder.path:
        fits = [load(os.path.join(folder.path, name), **run.options) for name in files[:count]]
    frames = {field.name: frame(tables[field.name]) for field in fields(Network) if field.name in tables}
    return Network(**frames, scores=labelled(scores), fits=fits)


def score(
    scores: Any, gold: Any, *, prior: Any = None, overlap: bool = False, **options: Unpack[Resources]
) -> dict[str, float]:
    """Scores ranked edges against a gold standard. Each network is a path, or a data frame of genes by TFs or of edges.

    Edges that were in a fit's `prior` inflate its score, and "prior_aupr" shows by how much. With `overlap`, the
    gold cells that have no score are left out.
    """
    run = Runner(given(options, Resources))
    with Sources() as sources:
        files = sources.file("scores", scores), sources.file("gold", gold), sources.file("prior", prior)
        return run(lambda call: _core.score(*files, overlap, call))
