"""The parts that time single steps."""

import functools
import math
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import peers
from driver import Bindings, Fit, flops_per_step
from trial import Result, SkipError, Trial
from workloads import Tables, Workload, saved


@functools.cache
def peak_gflops() -> float:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "peak", Path(__file__).with_name("peak.cpp")
        subprocess.run(["g++", "-O2", "-march=native", "-fopenmp", source, "-o", program], check=True)
        return float(subprocess.run([program], check=True, capture_output=True).stdout)


def tiny(workload: Workload) -> Workload:
    return replace(workload, rows=70, columns=90, steps=60)


def prepare(workload: Workload, trial: Trial) -> tuple[Workload, Tables, Bindings]:
    workload = tiny(workload) if trial.small else workload
    tables = workload.tables(trial.seed)
    return workload, tables, saved(tables, trial.folder)


def arrays(tables: Tables) -> peers.Inputs:
    return {name: table.to_numpy("float32") for name, table in tables.items()}


def best_fit(workload: Workload, data: Bindings, *options: object) -> Fit:
    fits = (
        Fit(workload.path, data, "--steps", workload.steps, *workload.settings, *options) for _ in range(3)
    )
    return min(fits, key=lambda fit: fit.step)


def peer_steps(workload: Workload) -> int:
    return max(3, workload.steps // 15)


def agreement(workload: Workload, trial: Trial) -> Result:
    """A ratio means something only if both sides compute the same ELBO."""
    workload, tables, data = prepare(workload, replace(trial, small=True))
    fit = Fit(workload.path, data, "--steps", 300, *workload.settings)
    ours, our_error = fit.summary["elbo"], fit.summary["elbo_se"]
    theirs = peers.apart(peers.elbos, workload.model, workload.factors, arrays(tables), fit.guides())
    rounding = 1e-5 * abs(ours)
    holds = all(
        abs(elbo - ours) <= 4 * math.hypot(error, our_error) + rounding for elbo, error in theirs.values()
    )
    others = "; ".join(f"{name} {elbo:.1f} +/- {error:.1f}" for name, (elbo, error) in theirs.items())
    return Result(holds, f"ELBO {ours:.1f} +/- {our_error:.1f}; {others}")


def against_numpyro(workload: Workload, least: float, most_memory: float | None, trial: Trial) -> Result:
    workload, tables, data = prepare(workload, trial)
    fit = best_fit(workload, data)
    gflops = flops_per_step(workload.path, data, *workload.settings) / fit.step / 1e9
    step, memory = peers.apart(
        peers.numpyro_step, workload.model, workload.factors, arrays(tables), peer_steps(workload)
    )
    ratio = step / fit.step
    limit = f" (at most {most_memory / 1e6:.0f})" if most_memory else ""
    figures = (
        f"{fit.step * 1e3:.3f} ms a step, NumPyro {step * 1e3:.3f}: {ratio:.1f}x (at least {least}x); "
        f"{gflops:.0f} of {peak_gflops():.0f} GFLOP/s; {fit.memory / 1e6:.0f} MB{limit}, NumPyro {memory / 1e6:.0f}"
    )
    return Result(ratio >= least and fit.memory <= (most_memory or math.inf), figures, ratio)


def against_exact(workload: Workload, least: float, trial: Trial) -> Result:
    workload, tables, data = prepare(workload, trial)
    ours = best_fit(workload, data).step
    theirs, form = peers.apart(peers.exact_step, workload.model, arrays(tables), peer_steps(workload))
    ratio = theirs / ours
    figures = (
        f"{ours * 1e3:.3f} ms a step, JAX in {form} form {theirs * 1e3:.3f}: {ratio:.1f}x (at least {least}x)"
    )
    return Result(ratio >= least, figures, ratio)


def threads(workload: Workload, least: float, trial: Trial) -> Result:
    if len(os.sched_getaffinity(0)) < 2:
        raise SkipError("there is only one core")
    workload, _, data = prepare(workload, trial)
    one, two = (best_fit(workload, data, "--threads", count).step for count in (1, 2))
    figures = (
        f"{one * 1e3:.3f} ms a step on one, {two * 1e3:.3f} on two: {one / two:.2f}x (at least {least}x)"
    )
    return Result(one / two >= least, figures)


def ten_times_the_cells(workload: Workload, most: float, trial: Trial) -> Result:
    workload = tiny(workload) if trial.small else replace(workload, rows=2000)
    sizes = (workload, replace(workload, rows=10 * workload.rows))
    few, many = (best_fit(size, saved(size.tables(trial.seed), trial.folder)) for size in sizes)
    step, wall, memory = many.step / few.step, many.wall / few.wall, many.memory / few.memory
    figures = (
        f"{sizes[1].rows} cells against {sizes[0].rows}: {step:.1f}x the step, {wall:.1f}x the whole process, "
        f"{memory:.1f}x the memory (at most {most}x)"
    )
    return Result(max(step, wall, memory) <= most, figures)
