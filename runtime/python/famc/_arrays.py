"""NumPy, SciPy, pandas and xarray objects as the library's arrays. What is float32 and in order is only lent."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from famc import _core
from famc._options import text_of

ROWS_FIRST = "the object, in which rows come first"


def is_a(value: object, module: str, name: str) -> bool:
    """Whoever has such an object has imported its module, so famc need not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def names(labels: Iterable[object]) -> list[str]:
    return [str(label) for label in (labels.tolist() if isinstance(labels, pd.Index) else labels)]


def holds_numbers(column: pd.Series) -> bool:
    return column.infer_objects().dtype.kind in "biuf"


def with_missing(values: Any) -> Any:
    """R's integer NA arrives as the least int32, which would pass for a measurement."""
    least = np.iinfo(np.int32).min
    if isinstance(values, pd.DataFrame):
        return values.apply(with_missing) if any(kind == np.int32 for kind in values.dtypes) else values
    if values.dtype != np.int32 or not (values == least).any():
        return values
    if isinstance(values, pd.Series):
        return values.mask(values == least)
    return np.where(values == least, np.nan, values)


def _texts(column: pd.Series) -> list[str]:
    codes, values = pd.factorize(column)
    return np.array([*map(text_of, values), ""], dtype=object)[codes].tolist()


def _floats(values: Any) -> Any:
    if isinstance(values, pd.Series | pd.DataFrame):
        is_plain = all(
            isinstance(kind, np.dtype) and kind.kind != "O" for kind in np.atleast_1d(values.dtypes)
        )
        values = values.to_numpy(np.float32) if is_plain else values.to_numpy(np.float32, na_value=np.nan)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float32), np.nan)
    values = with_missing(np.asarray(values))
    if values.dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, not an array of {values.dtype}")
    return np.require(values, np.float32, ["C", "A"])


def from_series(column: pd.Series) -> _core.Array:
    column = with_missing(column)
    rows, name = names(column.index), "value" if column.name is None else str(column.name)
    if not holds_numbers(column):
        array = _core.column(rows, name, _texts(column), None)
    elif ((numbers := _floats(column)) % 1 > 0).any():
        array = _core.dense(numbers, [rows, [name]])
        array.set_picked()
    else:
        array = _core.column(rows, name, _texts(column), numbers)
    array.format = "a series"
    return array


def from_frame(frame: pd.DataFrame) -> _core.Array:
    if frame.shape[1] == 1 and not holds_numbers(frame.iloc[:, 0]):
        return from_series(frame.iloc[:, 0])
    others = [at for at, kind in enumerate(frame.dtypes) if kind.kind not in "biuf"]
    texts = [at for at in others if not holds_numbers(frame.iloc[:, at])]
    numbers = with_missing(frame).copy(deep=False)
    for at in texts:
        numbers.isetitem(at, np.nan)
    array = _core.dense(_floats(numbers), [names(frame.index), names(frame.columns)])
    for at in texts:
        array.put_categories(at, _texts(frame.iloc[:, at]))
    if texts or isinstance(frame.index, pd.RangeIndex):
        array.orientation = ROWS_FIRST
    array.format = "a data frame"
    return array


def from_array(values: Any, labels: Iterable[Iterable[object] | None] = ()) -> _core.Array:
    """A side without labels is numbered from 0."""
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)
    if not is_sparse:
        values = _floats(values)
    known = dict(enumerate(labels))
    sides = [
        names(range(size) if (own := known.get(at)) is None else own) for at, size in enumerate(values.shape)
    ]
    if values.ndim == 1:
        array = _core.dense(_floats(values.toarray() if is_sparse else values), [*sides, ["value"]])
    elif is_sparse:
        rows = values.tocsr()
        offsets, indices = np.require(rows.indptr, np.int64, "C"), np.require(rows.indices, np.int32, "C")
        array = _core.sparse(offsets, indices, _floats(rows.data), sides[0], sides[1])
    else:
        array = _core.dense(values, sides)
    for at in range(values.ndim):
        if known.get(at) is None:
            array.set_numbered(at)
    array.orientation = ROWS_FIRST
    return array


def from_object(value: Any) -> _core.Array:
    if isinstance(value, pd.DataFrame):
        return from_frame(value)
    if isinstance(value, pd.Series):
        return from_series(value)
    if is_a(value, "xarray", "DataArray"):
        return from_array(value.values, [value.indexes.get(name) for name in value.dims])
    if not hasattr(value, "shape") or len(value.shape) == 0:
        raise TypeError(
            f"expected an AnnData, a data frame, an array, a path or a number, not a {type(value).__name__}"
        )
    if (
        len(value.shape) == 1
        and isinstance(value, np.ndarray | pd.Categorical)
        and not np.ma.isMaskedArray(value)
    ):
        array = from_series(pd.Series(value))
        array.set_numbered(0)
        return array
    return from_array(value)
