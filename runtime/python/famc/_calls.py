"""The library works on a thread of its own, while the caller's shows progress and waits for an interrupt."""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from tqdm import tqdm

from famc import _core
from famc._options import Resources, number, whole


class FitWarning(UserWarning):
    """There is a result, but it may not be what was wanted."""


def warn(text: str) -> None:
    """Warns at the first line outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == "famc":
        level, frame = level + 1, frame.f_back
    warnings.warn(text, FitWarning, stacklevel=level)


class Runner:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = {name: options[name] for name in Resources.__annotations__ if name in options}
        self.threads = whole("threads", options["threads"], 1, 1024) if "threads" in options else 0
        self.memory = None
        if "memory" in options:
            self.memory = int(
                number("memory", options["memory"], "bytes, as in 4e9", lambda x: 1e6 <= x < 1e18)
            )
        self.verbose = bool(options.get("verbose", True))

    def updated(self, options: Mapping[str, Any]) -> "Runner":
        return Runner({**self.options, **options})

    def __call__[Answer](self, work: Callable[[_core.Call], Answer], *, ends_early: bool = False) -> Answer:
        """An interrupt asks the work to stop, and is then raised, unless the work `ends_early` with an answer.

        A second interrupt is raised at once.
        """
        call = _core.Call(self.threads, self.memory)
        # A new thread also has OpenMP's settings to itself, and leaves no pool behind to hang a fork.
        pool = ThreadPoolExecutor(1, "famc")
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        cautions: list[str] = []
        is_interrupted = False
        with tqdm(
            total=1,
            miniters=0,
            bar_format="{desc}",
            leave=False,
            delay=0.3,
            disable=not (self.verbose and is_watched),
        ) as bar:
            future = pool.submit(work, call)
            pool.shutdown(wait=False)
            while True:
                try:
                    is_done = bool(wait([future], 0.1).done)
                    cautions += self._tell(call, bar)
                    if is_done:
                        break
                except KeyboardInterrupt:
                    call.cancel()
                    if is_interrupted:
                        raise
                    is_interrupted = True
        for text in cautions:
            warn(text)
        if is_interrupted and not ends_early:
            raise KeyboardInterrupt
        return future.result()

    def _tell(self, call: _core.Call, bar: Any) -> list[str]:
        """Shows notices and progress, and returns the warnings."""
        notices = [text.strip("\n") for text in call.take_notices()]
        for text in notices:
            if self.verbose and not text.startswith("warning: "):
                bar.write(text)
        task, share = call.progress()
        is_known = math.isfinite(share)
        bar.bar_format = (
            "{desc}  |{bar:20}| {percentage:3.0f}%  {elapsed}" if is_known else "{desc}  {elapsed}"
        )
        bar.set_description_str(task, refresh=False)
        bar.n = min(share, 1) if is_known else 0
        bar.update(0)
        return [text.removeprefix("warning: ") for text in notices if text.startswith("warning: ")]
