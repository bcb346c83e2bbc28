"""The parts of an AnnData or a MuData, which have the same selectors as those of its file."""

from typing import Any

import pandas as pd

from famc import _core
from famc._arrays import from_array, from_frame, from_series, is_a


def is_anndata(value: object) -> bool:
    return is_a(value, "anndata", "AnnData")


def is_mudata(value: object) -> bool:
    return is_a(value, "mudata", "MuData")


def modalities(data: Any) -> dict[str, Any]:
    if data.axis == 1:
        raise _core.Error(
            "this MuData was made with axis=1, so its modalities are groups of samples and not views\n"
            "  join them with anndata.concat(mdata.mod, label='group')"
        )
    # A few cells of a MuData may all lack a modality.
    return {name: part for name, part in data.mod.items() if part.n_obs} or dict(data.mod)


def file_behind(data: Any, selector: str) -> str | None:
    """PATH[:MODALITY] of a backed X, which famc can stream, if the object has that file's rows and columns."""
    if selector not in ("", "X") or not is_anndata(data) or not data.isbacked or data.is_view:
        return None
    import anndata

    try:
        frames: list[Any] = [anndata.io.read_elem(data.file[side]) for side in ("obs", "var")]
        stored = [frame.index for frame in frames]
    except (KeyError, AttributeError):
        return None
    is_whole_file = "mod" not in data.file and data.X.shape == data.shape
    is_same = is_whole_file and stored[0].equals(data.obs_names) and stored[1].equals(data.var_names)
    if not is_same:
        return None
    modality = data.file["obs"].parent.name.removeprefix("/mod").lstrip("/")
    return f"{data.filename}:{modality}" if modality else str(data.filename)


def columns_of(frame: pd.DataFrame, selector: str) -> pd.DataFrame:
    picked = [selector] if selector in frame else [name.strip() for name in selector.split(",")]
    for name in picked:
        if name not in frame:
            raise _core.Error(
                f"there is no column '{name}'\n  there are {', '.join(map(str, frame.columns))}"
            )
    return frame[picked]


def _matrix(values: Any, rows: pd.Index, columns: pd.Index | None) -> _core.Array:
    return from_array(values.to_memory() if hasattr(values, "to_memory") else values, [rows, columns])


def _picked(frame: pd.DataFrame, selector: str) -> _core.Array:
    frame = columns_of(frame, selector) if selector else frame
    if frame.shape[1] == 1:
        return from_series(frame.iloc[:, 0])
    array = from_frame(frame)
    array.set_picked()
    return array


def part_of(data: Any, selector: str) -> _core.Array:
    group, _, rest = selector.partition("/")
    if is_mudata(data) and group in data.mod:
        return part_of(data.mod[group], rest)
    if selector in ("", "X") and is_anndata(data) and data.X is not None:
        return _matrix(data.X, data.obs_names, data.var_names)
    if selector in ("raw", "raw/X") and getattr(data, "raw", None) is not None:
        return _matrix(data.raw.X, data.obs_names, data.raw.var_names)
    if group in ("obs", "var") and rest:
        return _picked(getattr(data, group), rest)
    groups = {name: getattr(data, name, None) or {} for name in ("layers", "obsm", "varm", "obsp", "varp")}
    key, _, columns = rest.partition("/")
    if key not in groups.get(group, {}):
        parts = list(data.mod) if is_mudata(data) else []
        parts += [f"{name}/{one}" for name, members in groups.items() for one in members if one is not None]
        parts += [f"{side}/{one}" for side in ("obs", "var") for one in getattr(data, side).columns]
        raise _core.Error(
            f"there is no matrix '{selector or 'X'}'\n  pick a part as (object, PART); it holds {', '.join(parts)}"
        )
    values = groups[group][key]
    if isinstance(values, pd.DataFrame):
        return _picked(values, columns)
    if columns:
        raise _core.Error(f"{group}/{key} is a matrix, so it has no column '{columns}'")
    rows = data.var_names if group.startswith("var") else data.obs_names
    return _matrix(values, rows, {"layers": data.var_names, "obsp": rows, "varp": rows}.get(group))
