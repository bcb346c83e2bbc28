"""The page of figures."""

import html
from dataclasses import dataclass, field
from typing import Any, Unpack

from famc import _core
from famc._calls import Runner
from famc._inputs import Sources
from famc._options import Path, Resources, given, path_of


@dataclass(frozen=True)
class Report:
    """One HTML page that works offline. As the last value of a notebook's cell, it is shown there."""

    html: str = field(repr=False)

    def save(self, file: Path) -> None:
        with open(path_of(file), "w", encoding="utf-8") as stream:
            stream.write(self.html)

    def _repr_html_(self) -> str:
        return (
            '<div><iframe title="famc report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.html)}"></iframe></div>'
        )


def report(
    folder: Path,
    *,
    annotate: Any = None,
    sets: Any = None,
    gold: Any = None,
    sds: bool = False,
    **options: Unpack[Resources],
) -> Report:
    """The report on what `fit`, `compare` or `network` saved in a folder. See `Fit.report` for the rest."""
    run = Runner(given(options, Resources))
    with Sources() as sources:
        files = sources.sheets(annotate), sources.file("gold", gold), sources.sets(sets)
        return Report(run(lambda call: _core.report(path_of(folder), *files, sds, call)))
