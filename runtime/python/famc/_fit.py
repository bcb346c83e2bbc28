"""A fitted model."""

import json
import os
from functools import cached_property
from typing import Any, Literal, Unpack

import pandas as pd

from famc import _core
from famc._annotate import annotate
from famc._calls import Runner
from famc._frames import Labelled, frame, labelled
from famc._inputs import Data, Sources
from famc._options import DataOptions, Path, Resources, choice, given, path_of, whole
from famc._report import Report
from famc._scverse import is_anndata, is_mudata


class Fit:
    """What `famc.fit` and `famc.load` return. It holds all that it needs, so the data may change afterwards."""

    def __init__(self, result: _core.Result, run: Runner, *, is_placed: bool = False) -> None:
        self._result, self._run, self._is_placed = result, run, is_placed

    @property
    def status(self) -> str:
        """`converged`, `max_steps`, `stalled` or `interrupted`; a loaded fit may also have `diverged`."""
        return self._result.status

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return json.loads(self._run(self._result.summary))

    def mean(self, name: str) -> Labelled:
        """The posterior mean of a latent, a param or a `let`, such as "z" or "rna.w".

        By its number of axes it is a float, a Series, a DataFrame or an xarray DataArray.
        """
        return labelled(self._run(lambda call: self._result.summarise(name, _core.Statistic.mean, call)))

    def sd(self, name: str) -> Labelled:
        """The posterior sd, in the same form as `mean`."""
        return labelled(self._run(lambda call: self._result.summarise(name, _core.Statistic.sd, call)))

    def predict(self, name: str, stat: Literal["mean", "sd"] = "mean") -> Labelled:
        """Observed data as the model expects them, missing entries too. Their sd includes their noise."""
        statistic = choice("stat", stat, _core.Statistic)
        return labelled(self._run(lambda call: self._result.predict(name, statistic, call)))

    def factors(self) -> pd.DataFrame:
        """The posterior means of the factors, whatever the model calls them: samples by factors."""
        return labelled(self._run(self._result.factors))

    @property
    def variance_explained(self) -> pd.DataFrame:
        """In percent, for each active factor and each view. It is empty for a model without factors."""
        self._own()
        tables = [
            pd.DataFrame(
                {
                    name.removesuffix(".y"): view["per_factor"]
                    for name, view in table["variance_explained"].items()
                },
                pd.Index(table["labels"], name="factor"),
                dtype=float,
            )[table["active"]]
            for table in self.summary["factors"]
        ]
        return 100 * pd.concat(tables) if tables else pd.DataFrame()

    def place(self, data: Data, *, along: str = "", **options: Unpack[DataOptions]) -> "Fit":
        """The fit of new samples, with all else held as it is here.

            fit.place({"rna": new}).predict("drugs")

        `along` is their axis, by default the first of the observed data. The rest is as in `famc.fit`.
        """
        chosen = given(options, DataOptions)
        run = self._run.updated(chosen)
        with Sources() as sources:
            inputs = sources.inputs(data, chosen)
            return Fit(run(lambda call: _core.place(self._result, inputs, along, call)), run, is_placed=True)

    def top(self, count: int = 10) -> pd.DataFrame:
        """The `count` features of each view that weigh most in each active factor."""
        return frame(self._run(lambda call: self._own().top(whole("count", count), call)))

    def enrich(self, sets: Any) -> pd.DataFrame:
        """Tests the active factors against gene sets: a GMT file, or a mapping from names to members."""
        with Sources() as sources:
            path = sources.sets(sets)
            return frame(self._run(lambda call: self._own().enrich(path, call)))

    def associate(self, samples: Any, name: str = "") -> pd.DataFrame:
        """Tests the active factors, or the matrix `name`, against what is known of the samples.

        `samples` is a data frame, a series, an AnnData for all its `obs`, or PATH[:COLUMNS].
        """
        if samples is None or isinstance(samples, list):
            raise TypeError("samples: expected a data frame, a series, an AnnData or a path")
        with Sources() as sources:
            (path,) = sources.sheets(samples)
            return frame(self._run(lambda call: self._own().associate(path, name, call)))

    def annotate(self, data: Any, *, view: str | None = None) -> None:
        """Writes the factors into an AnnData or a MuData, matched by name, as scanpy's tools do.

            fit.annotate(adata)
            scanpy.pp.neighbors(adata, use_rep="X_famc_scaled")

        `obsm` gets "X_famc", "X_famc_sd" and "X_famc_scaled", `varm` "LFs" and "LFs_sd", and `uns` "famc". Other
        latents go under "famc_NAME". What the fit lacks is NaN, except that such a feature's loadings are 0.
        `view` says whose loadings an AnnData gets, if its features' names do not.
        """
        if not is_anndata(data) and not is_mudata(data):
            raise TypeError(f"expected an AnnData or a MuData, not a {type(data).__name__}")
        annotate(data, self._run(self._own().sides), view, self.summary, self._result.source)

    def report(
        self, *, annotate: Any = None, sets: Any = None, gold: Any = None, sds: bool = False
    ) -> Report:
        """A page of figures, which a notebook shows inline.

        `annotate` is as in `associate`, `sets` as in `enrich`, and `gold` a network to score the edges against.
        A very large fit is shown without sds, unless `sds` asks for them.
        """
        with Sources() as sources:
            files = sources.sheets(annotate), sources.file("gold", gold), sources.sets(sets)
            return Report(self._run(lambda call: self._own().report(*files, sds, call)))

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Writes the folder that `famc.load` and the command read."""
        if_exists = _core.IfExists.overwrite if overwrite else _core.IfExists.refuse
        self._run(lambda call: self._own().save(path_of(folder), if_exists, call))

    def export(
        self,
        file: Path,
        format: Literal["h5ad", "h5mu", "mofa"],
        *,
        annotate: Any = None,
        overwrite: bool = False,
    ) -> None:
        """Writes the factors in another tool's format. `annotate` is as in `associate`."""
        kind = choice("format", format, _core.Format)
        if os.path.exists(path_of(file)) and not overwrite:
            raise _core.Error(f"{path_of(file)} exists; give another file, or overwrite=True")
        with Sources() as sources:
            sheets = sources.sheets(annotate)
            self._run(lambda call: self._own().export(kind, path_of(file), sheets, call))

    def _own(self) -> _core.Result:
        if self._is_placed:
            raise _core.Error(
                "new samples have only mean, sd, predict and factors; ask the fit that placed them"
            )
        return self._result

    def __repr__(self) -> str:
        if self._is_placed:
            return f"New samples placed in a fit: {self.status}"
        summary, shares = self.summary, self.variance_explained
        model = os.path.basename(summary["model"]).removesuffix(".fam")
        elbo = "" if summary["elbo"] is None else f", ELBO {summary['elbo']:.7g}"
        lines = [f"Fit of {model}: {self.status} after {summary['steps']} steps{elbo}"]
        for one in summary["inputs"]:
            if one["source"] and one["axes"]:
                lines.append(
                    f"  {one['name']}: "
                    + " x ".join(f"{axis['size']:,} {axis['name']}" for axis in one["axes"])
                )
        if not shares.empty:
            lines += ["Variance explained by the active factors, in percent:"]
            lines += [shares.to_string(float_format="{:.1f}".format, index_names=False, max_rows=30)]
        return "\n".join([*lines, *summary["notices"]])


def load(path: Path, **options: Unpack[Resources]) -> Fit:
    """Opens the folder that `Fit.save`, `out=` or the command wrote."""
    run = Runner(given(options, Resources))
    fit = Fit(run(lambda call: _core.load(path_of(path), call)), run)
    # Only this file says how the inputs were read.
    if os.path.isfile(summary := os.path.join(path_of(path), "summary.json")):
        with open(summary, encoding="utf-8") as stream:
            fit.summary = json.load(stream)
    return fit
