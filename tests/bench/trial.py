"""What each part of the benchmark is given, and gives back."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    folder: Path  # empty, and removed afterwards
    seed: int
    small: bool


@dataclass(frozen=True)
class Result:
    holds: bool
    figures: str
    ratio: float | None = None  # the peer's time over famc's


class SkipError(Exception):
    """Something that the part needs is absent."""
