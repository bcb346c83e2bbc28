"""The library's arrays and tables as those of pandas and xarray."""

from typing import Any

import pandas as pd

from famc import _core

Labelled = Any
"""By its number of axes: a float, a Series, a DataFrame or an xarray DataArray."""

_WHOLE_COLUMNS = ["edges", "group", "rank", "seeds", "size", "tied"]


def labelled(array: _core.Labelled) -> Labelled:
    axes = [pd.Index(labels, name=name.rpartition(".")[2]) for name, labels in array.axes]
    values = array.values.reshape([len(axis) for axis in axes])
    if not axes:
        return float(values)
    if len(axes) == 1:
        return pd.Series(values, axes[0], name=array.name, copy=False)
    if len(axes) == 2:
        return pd.DataFrame(values, axes[0], axes[1], copy=False)
    import xarray

    if len({axis.name for axis in axes}) < len(axes):
        axes = [axis.rename(name) for axis, (name, _) in zip(axes, array.axes, strict=True)]
    return xarray.DataArray(values, axes, name=array.name)


def frame(table: _core.Table) -> pd.DataFrame:
    result = pd.DataFrame(table.rows, columns=table.columns)
    return result.astype(
        {name: "Int64" for name in _WHOLE_COLUMNS if name in result and result[name].dtype.kind == "f"}
    )
