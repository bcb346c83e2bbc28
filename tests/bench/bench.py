"""Measures famc beside its peers, at its default settings. Take timings on an idle machine.

A prefix picks a family of parts, as in `./dev bench speed further/tall`.
"""

import os

# These pin OpenBLAS to an old kernel on some machines, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import answers
import gallery
import intervals
import steps
from driver import FamcError
from trial import Result, SkipError, Trial
from workloads import FURTHER, MAIN

SPEED_TARGETS = {"horseshoe_missing": 2.5, "network_sparse": 8, "counts": 20}
MEMORY_TARGETS = {"network_sparse": 600e6}
MEAN_TARGETS = {"speed": 7, "further": 5, "exact": 2.5}
RECOVERY_TARGETS = {50: (0.97, 0.93), 200: (0.995, 0.99), 1000: (0.999, 0.99), 10000: (0.999, 0.99)}
IMPUTATION_TARGETS = {0.3: 0.080, 0.5: 0.085, 0.7: 0.098}
ONE_OF_EACH_MODEL = {w.model: w for w in (FURTHER | MAIN).values()} | {"horseshoe": MAIN["horseshoe"]}

PARTS: dict[str, Callable[[Trial], Result]] = {
    **{f"agreement/{name}": partial(steps.agreement, w) for name, w in ONE_OF_EACH_MODEL.items()},
    "agreement/horseshoe_missing": partial(steps.agreement, MAIN["horseshoe_missing"]),
    **{
        f"recovery/{model}_{features}": partial(answers.recovery, model, features, least)
        for model in ("cellij", "mofa")
        for features, least in RECOVERY_TARGETS.items()
    },
    **{f"imputation/{h:.0%}": partial(answers.imputation, h, most) for h, most in IMPUTATION_TARGETS.items()},
    **{f"answer/{features}": partial(answers.against_mofapy2, features, 4) for features in (1000, 10000)},
    **{
        f"intervals/{name}": partial(intervals.against_mcmc, name)
        for name in (*intervals.POSTERIORDB, "hierarchical", "logistic", "counts")
    },
    **{f"coverage/{name}": partial(intervals.coverage, name) for name in ("cellij", "mofa_plus", "glm_pca")},
    "mofaflex/1000": partial(answers.against_mofaflex, 1000, 50),
    **{
        f"speed/{name}": partial(
            steps.against_numpyro, w, SPEED_TARGETS.get(name, 5), MEMORY_TARGETS.get(name)
        )
        for name, w in MAIN.items()
    },
    **{f"further/{name}": partial(steps.against_numpyro, w, 5, None) for name, w in FURTHER.items()},
    **{f"gallery/{name}": partial(gallery.against_numpyro, name, 4) for name in gallery.ENTRIES},
    **{
        f"exact/{name}": partial(steps.against_exact, w, 2.5)
        for name, w in MAIN.items()
        if w.model in ("horseshoe", "network")
    },
    **{
        f"threads/{name}": partial(steps.threads, MAIN[name], 1.8)
        for name in ("horseshoe_wide", "network_sparse", "counts", "binary")
    },
    **{
        f"cells/{name}": partial(steps.ten_times_the_cells, MAIN[name], 11)
        for name in ("network_sparse", "counts")
    },
}


def measure(name: str, seed: int, small: bool) -> Result | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = PARTS[name](Trial(Path(folder), seed, small))
        except SkipError as reason:
            print(f"{name}: skipped: {reason}", flush=True)
            return None
        except FamcError as error:
            print(f"{name}: FAILED: {error}", flush=True)
            return Result(False, str(error))
    print(f"{name}: {'holds' if result.holds else 'SHORT'}: {result.figures}", flush=True)
    return result


def mean_holds(family: str, results: dict[str, Result | None]) -> bool:
    """A family's mean is judged only when all of its parts were measured."""
    members = [results.get(name) for name in PARTS if name.startswith(f"{family}/")]
    ratios = [result.ratio for result in members if result and result.ratio]
    if len(ratios) < len(members):
        return True
    mean, least = statistics.geometric_mean(ratios), MEAN_TARGETS[family]
    print(
        f"{family}: {'holds' if mean >= least else 'SHORT'}: geometric mean {mean:.1f}x (at least {least}x)"
    )
    return mean >= least


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the benchmark itself")
    parser.add_argument("parts", nargs="*", default=[""], help=" ".join(PARTS).replace("%", "%%"))
    arguments = parser.parse_args()
    names: list[str] = []
    for part in arguments.parts:
        chosen = [part] if part in PARTS else [name for name in PARTS if name.startswith(part)]
        names += chosen or parser.error(f"there is no part '{part}'")
    results = {name: measure(name, arguments.seed, arguments.small) for name in names}
    verdicts = [mean_holds(family, results) for family in MEAN_TARGETS]
    return 0 if all(verdicts) and all(result.holds for result in results.values() if result) else 1


if __name__ == "__main__":
    raise SystemExit(main())
