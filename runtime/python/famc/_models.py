"""Models, and what can be done with one short of fitting it."""

from dataclasses import dataclass
from typing import Unpack

from famc import _core
from famc._calls import Runner
from famc._frames import Labelled, labelled
from famc._inputs import Data, Sources
from famc._options import DataOptions, Path, ProblemOptions, Values, given, pairs, path_of, whole


def program(
    model: Path, settings: Values | None, guide: str | None = None, name: str | None = None
) -> _core.Program:
    """A string with a line break in it is a model's own text."""
    if isinstance(model, str) and "\n" in model:
        result = _core.program_from_text(f"<{name or 'model'}>", model)
    else:
        result = _core.load_program(path_of(model))
    result.name = name or result.name
    result.settings = pairs("set", settings) + ([("guide", guide)] if guide else [])
    return result


def models() -> dict[str, str]:
    """The names of the built-in models, each with what it is for."""
    return {
        path.removeprefix("models/").removesuffix(".fam"): text.partition("\n")[0].removeprefix("# ")
        for path, text in _core.builtin_files().items()
        if path.startswith("models/")
    }


def source(name: str) -> str:
    """The text of a built-in model, to add to or to change, or of a file such as "stdlib/priors.fam"."""
    files = _core.builtin_files()
    if text := files.get(f"models/{name}.fam", files.get(name)):
        return text
    raise _core.Error(f"there is no built-in model '{name}'; there are {', '.join(models())}")


@dataclass(frozen=True, repr=False)
class Check:
    """A valid model."""

    data: dict[str, list[str]]
    """The axes of each input."""
    options: dict[str, str]
    variables: dict[str, list[str]]
    """The axes of all that `Fit.mean` can give."""
    memory: float | None
    """The bytes that a fit needs, if there were data."""

    def __repr__(self) -> str:
        def declarations(word: str, things: dict[str, list[str]]) -> list[str]:
            return [
                f"  {word:10}{name}" + (f"[{', '.join(axes)}]" if axes else "")
                for name, axes in things.items()
            ]

        options = [f"  {'option':10}{name} = {value}" for name, value in self.options.items()]
        memory = [] if self.memory is None else [f"A fit needs about {self.memory / 1e6:,.1f} MB of memory."]
        lines = [
            *declarations("data", self.data),
            *options,
            *declarations("variable", self.variables),
            *memory,
        ]
        return "\n".join(["A valid model.", *lines])


def check(
    model: Path, data: Data = None, *, set: Values | None = None, **options: Unpack[ProblemOptions]
) -> Check:
    """Checks a model and, with data, prints how each input is understood. The arguments are as in `fit`."""
    chosen, checked = given(options, ProblemOptions), program(model, set, options.get("guide"))
    with Sources() as sources:
        inputs = sources.inputs(data, chosen)
        names, values, variables, memory = Runner(chosen)(lambda call: _core.check(checked, inputs, call))
    return Check(dict(names), values, dict(variables), memory)


def explain(model: Path, data: Data, *, set: Values | None = None, **options: Unpack[ProblemOptions]) -> str:
    """Says how each term is computed, and what a step costs. The arguments are as in `fit`."""
    chosen, explained = given(options, ProblemOptions), program(model, set, options.get("guide"))
    with Sources() as sources:
        inputs = sources.inputs(data, chosen)
        return Runner(chosen)(lambda call: _core.explain(explained, inputs, call))


@dataclass(frozen=True)
class Simulation:
    data: dict[str, Labelled]
    """What was observed, under the names that `fit` takes."""
    truth: dict[str, Labelled]
    """The latents that it was made from."""


def simulate(
    model: Path,
    data: Data = None,
    *,
    size: Values | None = None,
    set: Values | None = None,
    fix: Values | None = None,
    seed: int = 0,
    **options: Unpack[DataOptions],
) -> Simulation:
    """Draws data, and the true latents, from a model.

        drawn = famc.simulate("mofa", size={"sample": 200, "rna.feature": 500}, set={"factor": 4})
        fit = famc.fit("mofa", drawn.data)

    `size` sizes the axes, and "VIEW.AXIS" also makes that view. `fix` gives variables a value in place of a draw.
    `data` are the inputs that are not observed, such as times.
    """
    chosen, drawn = given(options, DataOptions), program(model, set)
    arguments = pairs("size", size), pairs("fix", fix), whole("seed", seed, 0, 2**64 - 1)
    with Sources() as sources:
        inputs = sources.inputs(data, chosen)
        observed, latents = Runner(chosen)(lambda call: _core.simulate(drawn, inputs, *arguments, call))
    return Simulation(
        {one.name: labelled(one) for one in observed}, {one.name: labelled(one) for one in latents}
    )
