"""Puts what an export to h5ad holds into an AnnData or a MuData that is in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from famc import _core
from famc._arrays import names
from famc._scverse import is_mudata


def _put(data: Any, margin: str, side: _core.Side, rows: Sequence[int]) -> None:
    places = np.asarray(rows)
    for array in side.arrays:
        values = array.values.reshape(side.size, -1)[places]
        # scanpy and muon give a feature that was left out the loading 0, and their plots sort by it.
        values[places < 0] = 0 if array.name == "LFs" else np.nan
        if array.width == 0:
            getattr(data, margin)[array.name] = values[:, 0]
        elif array.columns:
            getattr(data, margin + "m")[array.name] = pd.DataFrame(
                values, getattr(data, margin + "_names"), array.columns
            )
        else:
            getattr(data, margin + "m")[array.name] = values


def _find_view(
    data: Any, views: Mapping[str, _core.Side], name: str | None
) -> tuple[_core.Side, list[int]] | None:
    """The view of that name, or else the one whose features are most nearly those of `data`."""
    features = names(data.var_names)
    found = [
        (side, rows)
        for side in views.values()
        if name in (None, side.view) and (rows := side.rows_for(features))
    ]
    shared = [sum(row >= 0 for row in rows) for _, rows in found]
    shares = [count / side.size for count, (side, _) in zip(shared, found, strict=True)]
    if shares and shares.count(max(shares)) > 1:
        raise _core.Error(f"these features are those of several views; give view= one of {', '.join(views)}")
    if name is not None and not found:
        raise _core.Error(
            f"these features are not those of a view '{name}'; the views are {', '.join(views)}"
        )
    return found[shares.index(max(shares))] if found else None


def _stack_loadings(data: Any, parts: Sequence[str]) -> None:
    for key, absent in (("LFs", 0), ("LFs_sd", np.nan)):
        stacked = np.full((data.n_vars, data.mod[parts[0]].varm[key].shape[1]), absent, np.float32)
        for name in parts:
            places = np.asarray(data.varmap[name]).ravel().astype(np.int64)
            stacked[places > 0] = data.mod[name].varm[key][places[places > 0] - 1]
        data.varm[key] = stacked


def _settings(summary: Mapping[str, Any], source: str, views: Sequence[str]) -> dict[str, Any]:
    table = summary["factors"][0]
    shares = dict(zip(views, table["variance_explained"].values(), strict=True))
    return {
        **{key: summary[key] for key in ("model", "status", "steps", "seed", "options")},
        "elbo": np.nan if summary["elbo"] is None else summary["elbo"],
        "version": summary["famc_version"],
        "source": source,
        "factors": np.array(table["labels"], dtype=object),
        "active": np.array(table["active"]),
        "variance_explained": {view: np.array(one["per_factor"], float) for view, one in shares.items()},
        "total_variance_explained": {view: one["total"] for view, one in shares.items()},
    }


def annotate(
    data: Any, sides: Sequence[_core.Side], view: str | None, summary: Mapping[str, Any], source: str
) -> None:
    rows = sides[0].rows_for(names(data.obs_names))
    if not rows:
        raise _core.Error(
            f"its obs_names, such as {', '.join(data.obs_names[:3])}, are not the fit's samples"
        )
    views = {side.view: side for side in sides[1:]}
    if is_mudata(data):
        found = {
            name: _find_view(part, views, name if name in views else None) for name, part in data.mod.items()
        }
        matches = {name: match for name, match in found.items() if match}
        for name, match in matches.items():
            _put(data.mod[name], "var", *match)
        if matches:
            _stack_loadings(data, list(matches))
    elif own := _find_view(data, views, view):
        _put(data, "var", *own)
    _put(data, "obs", sides[0], rows)
    data.uns["famc"] = _settings(summary, source, list(views))
