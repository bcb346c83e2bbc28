"""A few plots, which need matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from famc import _core
from famc._arrays import holds_numbers, names
from famc._fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["comparison", "factors", "variance_explained", "weights"]


def _axes(ax: "Axes | None", height: float = 4) -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.5, height), layout="constrained")[1] if ax is None else ax


def _plain(labels: Any) -> list[str]:
    """matplotlib would take what stands between dollar signs for a formula."""
    return [label.replace("$", r"\$") for label in names(labels)]


def _rows(ax: "Axes | None", labels: Any) -> "Axes":
    """Axes with a row for each label, from the top."""
    ax = _axes(ax, 1.2 + 0.25 * len(labels))
    ax.set_yticks(range(len(labels)), _plain(labels))
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax


def _palette(count: int) -> list[Any]:
    """matplotlib's own colours repeat, usually after ten."""
    from matplotlib import colormaps, rcParams

    own = rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(own):
        return own[:count]
    return list(
        colormaps["tab20"](range(count)) if count <= 20 else colormaps["turbo"](np.linspace(0, 1, count))
    )


def _name(factor: int | str, known: Any) -> str:
    listed = list(known)
    if isinstance(factor, str) and factor in listed:
        return factor
    if not isinstance(factor, str) and 1 <= factor <= len(listed):
        return listed[int(factor) - 1]
    raise _core.Error(f"there is no factor {factor!r} to plot; there are {', '.join(listed) or 'none'}")


def variance_explained(fit: Fit, *, ax: "Axes | None" = None) -> "Axes":
    """The percentage of each view that each active factor explains."""
    shares = fit.variance_explained
    if shares.empty:
        raise _core.Error("this fit has no active factor")
    ax = _rows(ax, shares.index)
    image = ax.imshow(shares, cmap="Blues", vmin=0, aspect="auto")
    ax.set_xticks(range(shares.shape[1]), _plain(shares.columns))
    ax.figure.colorbar(image, ax=ax, label="variance explained (%)")
    return ax


def factors(
    fit: Fit, x: int | str = 1, y: int | str = 2, *, color: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The samples on two factors, given by name or by number from 1.

    `color` is a series along the samples, or an array in the order of `fit.factors()`.
    """
    values = fit.factors()
    across, up = values[_name(x, values.columns)], values[_name(y, values.columns)]
    if color is not None and not isinstance(color, pd.Series):
        if np.shape(color) != (len(values),):
            raise TypeError(f'color: expected a series, such as adata.obs["kind"], or {len(values)} values')
        color = pd.Series(color, values.index)
    ax = _axes(ax)
    style: dict[str, Any] = {"s": min(20, max(1, 20000 / len(values))), "linewidths": 0}
    ax.set(xlabel=_plain([across.name])[0], ylabel=_plain([up.name])[0])
    if color is None:
        ax.scatter(across, up, **style)
        return ax
    color = color.set_axis(names(color.index))
    color = color if color.index.equals(values.index) else color.reindex(values.index)
    known, title = color.notna().to_numpy(), _plain([color.name or ""])[0]
    if not known.any():
        raise _core.Error(f"the index of color= has none of the samples, such as {values.index[0]}")
    if not known.all():
        ax.scatter(across[~known], up[~known], color="lightgrey", **style)
    if holds_numbers(color) and color.dtype.kind != "b":
        ax.figure.colorbar(ax.scatter(across[known], up[known], c=color[known], **style), ax=ax, label=title)
        return ax
    groups = color.groupby(color, observed=True).indices
    marks = [
        ax.scatter(across.iloc[rows], up.iloc[rows], color=own, **style)
        for rows, own in zip(groups.values(), _palette(len(groups)), strict=True)
    ]
    ax.legend(marks, _plain(groups), title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def weights(
    fit: Fit, factor: int | str = 1, *, view: str | None = None, count: int = 10, ax: "Axes | None" = None
) -> "Axes":
    """The features that weigh most in an active factor, with two sds either side: `count` of each view, or of one."""
    top = fit.top(count)
    name = _name(factor, [label for table in fit.summary["factors"] for label in table["labels"]])
    top = top[top["factor"] == name]
    if top.empty:
        raise _core.Error(f"{name} is not active")
    if view is not None and view not in set(top["view"]):
        raise _core.Error(f"there is no view '{view}'; there are {', '.join(top['view'].unique())}")
    top = top if view is None else top[top["view"] == view]
    ax = _rows(ax, top["feature"] if top["view"].nunique() == 1 else top["view"] + ": " + top["feature"])
    ax.barh(range(len(top)), top["weight"], xerr=2 * top["sd"].fillna(0))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel(_plain([f"weight in {name}"])[0])
    return ax


def comparison(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """How far each candidate of `famc.compare` is behind the best of its group, with two standard errors."""
    ranked = table[table["seeds"] > 0]
    ax = _rows(ax, ranked["candidate"])
    for rows in ranked.groupby("group").indices.values():
        ax.errorbar(ranked["diff"].iloc[rows], rows, xerr=2 * ranked["diff_se"].iloc[rows].fillna(0), fmt="o")
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.set_xlabel("held-out log density, less the best's")
    return ax
