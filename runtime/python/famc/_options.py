"""The keyword arguments that several functions share, and their checks."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

from famc import _core

Path = str | os.PathLike[str]
Values = Mapping[str, str | float]


class Resources(TypedDict, total=False):
    threads: int
    memory: float
    verbose: bool


class DataOptions(Resources, total=False):
    transpose: Mapping[str, bool]
    drop_incomplete: str | Sequence[str]
    keep: Mapping[str, Any]
    most_variable: Mapping[str, int]
    labels: Mapping[str, Any]


class ProblemOptions(DataOptions, total=False):
    guide: Literal["auto", "independent", "joint"]


class FitOptions(ProblemOptions, total=False):
    out: Path
    resume: bool
    overwrite: bool
    checkpoint_every: float
    seed: int
    device: Literal["auto", "cpu", "cuda"]
    steps: int
    max_steps: int
    starts: int
    batch: int
    rate: float
    beta1: float
    beta2: float
    clip: float
    kl_weight: float


def given(options: Mapping[str, Any], allowed: type) -> dict[str, Any]:
    """Those that are not None. A name that is not allowed is a TypeError, as in any other call."""
    for name in options:
        if name not in allowed.__annotations__:
            raise TypeError(f"there is no argument '{name}'; there are {', '.join(allowed.__annotations__)}")
    return {name: value for name, value in options.items() if value is not None}


def number(name: str, value: Any, wanted: str, holds: Callable[[float], bool]) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or not holds(float(value)):
        raise _core.Error(f"{name}: expected {wanted}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """R's numbers are all floats, so 3.0 will do."""
    wanted = f"a whole number from {least} to {most:,}"
    number(name, value, wanted, lambda x: x.is_integer() and least <= int(value) <= most)
    return int(value)


def choice[Choice: Enum](name: str, value: str, words: type[Choice]) -> Choice:
    if value not in words.__members__:
        raise _core.Error(f"{name}: expected one of {', '.join(words.__members__)}, not {value!r}")
    return words[value]


def text_of(value: object) -> str:
    """As one would write it in a model."""
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def path_of(path: Path) -> str:
    """With `~` expanded, as a shell does for the command."""
    return os.path.expanduser(path)


def entries(name: str, values: Any) -> list[tuple[str, Any]]:
    """R's empty mapping arrives as an empty list."""
    if values is None or (isinstance(values, list) and not values):
        return []
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise TypeError(f'{name}: expected a mapping from names, as in {name}={{"NAME": ...}}')
    return list(values.items())


def pairs(name: str, values: Values | None) -> list[tuple[str, str]]:
    return [(key, text_of(value)) for key, value in entries(name, values)]


def fit_options(options: Mapping[str, Any]) -> _core.FitOptions:
    if "steps" in options and ("max_steps" in options or options.get("starts", 1) != 1):
        raise _core.Error("steps= is one start of a fixed length, so it takes neither starts= nor max_steps=")
    checks: dict[str, Callable[[str, Any], object]] = {
        "seed": lambda name, value: whole(name, value, 0, 2**64 - 1),
        "device": lambda name, value: choice(name, value, _core.Device),
        "kl_weight": lambda name, value: number(name, value, "a number from 0", lambda x: x >= 0),
        **dict.fromkeys(["steps", "max_steps", "starts", "batch"], whole),
        **dict.fromkeys(
            ["rate", "clip"], lambda name, value: number(name, value, "a number above 0", lambda x: x > 0)
        ),
        **dict.fromkeys(
            ["beta1", "beta2"],
            lambda name, value: number(name, value, "a number from 0 to under 1", lambda x: 0 <= x < 1),
        ),
    }
    result = _core.FitOptions()
    for name in checks.keys() & options.keys():
        setattr(result, name, checks[name](name, options[name]))
    return result


def output(options: Mapping[str, Any]) -> _core.Output:
    if options.get("resume") and options.get("overwrite"):
        raise _core.Error("give resume=True or overwrite=True, not both")
    result = _core.Output()
    result.path = path_of(options.get("out", ""))
    for name in ("resume", "overwrite", "checkpoint_every"):
        if options.get(name) and not result.path:
            raise _core.Error(f"{name}= needs a folder: give out=")
    result.if_exists = _core.IfExists[
        next((name for name in ("resume", "overwrite") if options.get(name)), "refuse")
    ]
    if "checkpoint_every" in options:
        seconds = options["checkpoint_every"]
        result.checkpoint_seconds = number("checkpoint_every", seconds, "a number from 0", lambda x: x >= 0)
    return result
