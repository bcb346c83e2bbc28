"""What a caller gives as data, as the library's inputs."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from famc import _core
from famc._arrays import from_object, holds_numbers, with_missing
from famc._options import entries, pairs, path_of, text_of
from famc._scverse import columns_of, file_behind, is_anndata, is_mudata, modalities, part_of

Data = Any
"""A mapping from the model's names to their data, or a MuData."""


def _split(source: Any) -> tuple[Any, str]:
    if isinstance(source, tuple) and len(source) == 2 and isinstance(source[1], str):
        return source[0], source[1]
    return source, ""


def _labels_itself(frame: pd.DataFrame) -> bool:
    """Whether the index only counts rows whose labels are in the columns, as in an edge list."""
    if frame.index.dtype.kind not in "iu" or frame.index.name is not None:
        return False
    texts = [
        at
        for at, kind in enumerate(frame.dtypes)
        if kind.kind == "O" and not holds_numbers(frame.iloc[:, at])
    ]
    return len(texts) > 1 or (texts == [0] and frame.shape[1] > 1 and frame.iloc[:, 0].is_unique)


class Sources(AbstractContextManager["Sources"]):
    """Gives the library the objects of one call. Small tables that it reads only from files get temporary ones."""

    def __init__(self) -> None:
        self._folders: list[tempfile.TemporaryDirectory[str]] = []

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for folder in self._folders:
            folder.cleanup()
            if isinstance(error, _core.Error):
                # The caller gave an object, and knows nothing of its file.
                error.args = (re.sub(re.escape(folder.name) + r"/(.*?)\.(tsv|gmt)", r"<\1>", str(error)),)

    def file(self, name: str, source: Any) -> str:
        """PATH[:SELECTOR] of a path, a data frame or a mapping of sets. Empty for None."""
        value, selector = _split(source)
        if value is None:
            return ""
        if isinstance(value, str | os.PathLike):
            path = path_of(value)
        elif isinstance(value, pd.DataFrame):
            path = self._new_file(f"{name}.tsv")
            with_missing(value).to_csv(path, sep="\t", index=not _labels_itself(value), na_rep="NA")
        elif isinstance(value, Mapping):
            path = self._new_file(f"{name}.gmt")
            sets = [
                (key, [members] if isinstance(members, str) else members) for key, members in value.items()
            ]
            lines = ["\t".join(map(str, [key, "", *members])) + "\n" for key, members in sets]
            Path(path).write_text("".join(lines), encoding="utf-8")
        else:
            raise TypeError(
                f"{name}: expected a path, a data frame or a mapping, not a {type(value).__name__}"
            )
        return f"{path}:{selector}" if selector else path

    def sets(self, source: Any) -> str:
        if not isinstance(source, str | os.PathLike | Mapping | None):
            raise TypeError("sets: expected a GMT file, or a mapping from each set's name to its members")
        return self.file("sets", source)

    def sheets(self, source: Any) -> list[str]:
        """Of what is known about the samples: a path, a series, a data frame, an `obs`, or a list of those."""
        if source is None or isinstance(source, list):
            return [path for one in source or [] for path in self.sheets(one)]
        value, selector = _split(source)
        if is_anndata(value) or is_mudata(value):
            value, selector = (
                value.obs,
                selector.removeprefix("obs").removeprefix("/")
                if selector.split("/")[0] == "obs"
                else selector,
            )
        if not isinstance(value, pd.Series | pd.DataFrame):
            return [self.file("samples", source)]
        frame = pd.DataFrame(value)
        frame = (columns_of(frame, selector) if selector else frame).copy(deep=False)
        for at, (name, column) in enumerate(list(frame.items())):
            # In a file of text, categories that are numerals would pass for a quantity.
            if (
                column.dtype == "category"
                and pd.to_numeric(column.cat.categories, errors="coerce").notna().all()
            ):
                frame.isetitem(
                    at, column.cat.rename_categories([f"{name} {one}" for one in column.cat.categories])
                )
        if not _labels_itself(frame) or not frame.iloc[:, 0].is_unique:
            frame = frame.rename_axis("sample")
        return [self.file("samples", frame)]

    def inputs(self, data: Data, options: Mapping[str, Any]) -> _core.Inputs:
        inputs = _core.Inputs()
        owners: dict[int | None, str] = {}
        taken: set[str] = set()

        def hold(name: str, source: Any, whole: Any = None) -> str:
            value, selector = _split(source)
            if isinstance(value, Real):
                return text_of(value)
            if path := file_behind(value, selector):
                return path
            is_table = isinstance(value, pd.DataFrame) and (bool(selector) or _labels_itself(value))
            if is_table or isinstance(value, str | os.PathLike | Mapping):
                return self.file(name, source)
            key = f"<{name}>" if f"<{name}>" not in taken else f"<{name} {len(taken) + 1}>"
            taken.add(key)
            has_parts = is_anndata(value) or is_mudata(value)
            try:
                if selector and not has_parts:
                    raise TypeError(f"a {type(value).__name__} has no parts for '{selector}' to pick")
                array = part_of(value, selector) if has_parts else from_object(value)
            except (_core.Error, TypeError) as error:
                raise type(error)(f"{name}: {error}") from None
            if has_parts:
                array.format = type(value).__name__
            # Arrays without labels have one owner, so that they line up by position.
            is_labelled = has_parts or hasattr(value, "index") or bool(getattr(value, "indexes", None))
            owner = id(value if whole is None else whole) if is_labelled else None
            inputs.hold(key, owners.setdefault(owner, key), array)
            return key

        inputs.bindings = [(name, hold(name, source, whole)) for name, source, whole in _bindings(data)]
        inputs.keep = [
            (axis, hold(f"keep {axis}", source)) for axis, source in entries("keep", options.get("keep"))
        ]
        inputs.labels = [
            (axis, hold(f"labels {axis}", source))
            for axis, source in entries("labels", options.get("labels"))
        ]
        inputs.most_variable = pairs("most_variable", options.get("most_variable"))
        inputs.transposes = [
            name if turn else f"{name}=no" for name, turn in entries("transpose", options.get("transpose"))
        ]
        axes = options.get("drop_incomplete", [])
        inputs.drop_incomplete = [axes] if isinstance(axes, str) else list(axes)
        return inputs

    def _new_file(self, name: str) -> str:
        self._folders.append(tempfile.TemporaryDirectory(prefix="famc-"))
        return os.path.join(self._folders[-1].name, name.replace("/", "_"))


def _bindings(data: Data) -> Iterator[tuple[str, Any, Any]]:
    """Each name, its source, and the MuData that it is a modality of."""
    if data is None:
        return
    if is_mudata(_split(data)[0]):
        data = {"": data}
    if not isinstance(data, Mapping):
        raise TypeError('data: expected a MuData, or a mapping from the model\'s names, as in {"rna": adata}')
    for name, sources in entries("data", data):
        for source in sources if isinstance(sources, list) and name == "expression" else [sources]:
            value, selector = _split(source)
            if is_mudata(value) and selector.partition("/")[0] in ("", "X", "layers", "raw"):
                for view, part in modalities(value).items():
                    yield f"{name}.{view}".lstrip("."), (part, selector), value
            else:
                yield name, source, None
