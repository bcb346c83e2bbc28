"""What a cluster does to a job: file systems without locks, launchers, bindings, limits and signals."""

import io
import json
import os
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import mpirun
from test_commands import on_terminal
from test_compare import FACTORS
from test_network import DATA, LINEAR, simulate
from test_saved_fits import numbers

FIT = ["fit", "factors.fam", "--data", "y=expression.tsv"]
COMPARE = ["compare", *FIT[1:], "--vary", "factor=2,3"]
NETWORK = ["network", "linear.fam", *DATA]
ENDLESS = ["--steps", 10**9, "--threads", 1]


@pytest.fixture(autouse=True)
def inputs(famc):
    simulate(famc, cells=40, genes=60, tfs=3)
    (famc.folder / "factors.fam").write_text(FACTORS)
    (famc.folder / "linear.fam").write_text(LINEAR)


def shimmed(famc, **variables):
    """The environment for tests/tools/cluster_shim.cpp."""
    shim = famc.executable.with_name("libcluster_shim.so")
    assert shim.exists()
    return (
        os.environ
        | {"LD_PRELOAD": str(shim)}
        | {f"SHIM_{key}": str(value) for key, value in variables.items()}
    )


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None
        time.sleep(0.002)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def summary(famc, out):
    return json.loads((famc.folder / out / "summary.json").read_text())


@pytest.mark.parametrize("errno", [37, 524])
def test_a_file_system_without_locks_changes_nothing(famc, errno):
    environment = shimmed(famc, FLOCK=errno)
    famc(*FIT, "--out", "plain", "--steps", 20)
    famc(*FIT, "--out", "fit", "--steps", 10, env=environment)
    famc(*FIT, "--out", "fit", "--steps", 20, "--resume", env=environment)
    assert numbers(famc, "fit") == numbers(famc, "plain")
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad", env=environment)
    with h5py.File(famc.folder / "a.h5ad") as file:
        np.testing.assert_allclose(file["obsm/X_famc"], famc.table("export", "plain", "z"), rtol=1e-5)


def test_a_fit_that_a_notebook_holds_open_can_be_read(famc):
    famc(*FIT, "--out", "fit", "--steps", 10)
    before = famc("export", "fit", "z").stdout
    with h5py.File(famc.folder / "fit/fit.h5", "r+", locking=True):
        assert famc("export", "fit", "z").stdout == before


def test_a_folder_is_locked_against_other_nfs_clients_until_its_holder_dies(famc):
    environment = shimmed(famc, FLOCK="nfs")
    first = famc.start(*FIT, "--out", "fit", "--checkpoint-every", 0, *ENDLESS, env=environment)
    wait_for(first, (famc.folder / "fit/fit.h5").exists)
    second = [*FIT, "--out", "fit", "--overwrite", "--steps", 5]
    for _ in range(2):
        assert "another famc is writing" in famc(*second, env=environment, status=2).stderr
    first.kill()
    first.wait()
    famc(*second, env=environment)
    assert listing(famc.folder / "fit") == ["fit.h5", "summary.json", "variance_explained.tsv"]


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "PMI_SIZE"])
def test_copies_from_another_launcher_are_refused(famc, variable):
    for command in (FIT, COMPARE, NETWORK):
        refusal = famc(*command, "--out", "out", env=os.environ | {variable: "4"}, status=2).stderr
        assert "4 copies" in refusal and "mpirun" in refusal and f"env -u {variable}" in refusal
        assert not (famc.folder / "out").exists()


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, 1),  # a batch script
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000"}, 1),  # the shell of srun --pty
        ({"SLURM_STEP_NUM_TASKS": "4"}, 2),  # under mpirun's daemons, which srun starts
    ],
)
def test_one_job_under_slurm_runs(famc, variables, ranks):
    famc(*FIT, "--out", "fit", "--steps", 5, ranks=ranks, env=os.environ | variables)
    assert summary(famc, "fit")["ranks"] == ranks


def test_a_rank_gets_the_cores_of_its_job(famc):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "SLURM_"))}
    command = [*FIT, "--out", "fit", "--overwrite", "--steps", "5"]

    def threads(*launcher, **variables):
        subprocess.run(
            [*launcher, famc.executable, *command], cwd=famc.folder, env=environment | variables, check=True
        )
        return summary(famc, "fit")["threads"]

    cores = threads()
    if cores < 2:
        pytest.skip("there is one core, so no binding shows")
    bound = [*mpirun(2)[:-1], "1", "--bind-to", "hwthread"]
    assert threads(*bound) == cores
    assert threads(*bound, "sh", "-c", '"$@"; true', "sh") == cores
    assert threads(*bound, OMP_NUM_THREADS="1") == 1
    assert threads(SLURM_CPUS_ON_NODE="1") == 1

    script = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", famc.executable]
    endless = [*FIT, "--out", "long", "--steps", "1000000000", "--checkpoint-every", "0"]
    process = subprocess.Popen([*bound, *script, *endless], cwd=famc.folder, env=environment)
    try:
        wait_for(process, (famc.folder / "long/fit.h5").exists)
        assert os.sched_getaffinity(int((famc.folder / "pid").read_text())) == os.sched_getaffinity(0)
    finally:
        process.terminate()
        process.wait()


def test_a_size_may_have_a_fraction(famc):
    def megabytes_left(size):
        refusal = famc(*FIT, "--set", "factor=1000000", "--memory", size, "--out", "fit", status=2).stderr
        return int(refusal.split("--memory leaves ")[1].split(" MB")[0])

    base = megabytes_left("400M")
    for size, megabytes in [("0.75G", 750), ("0.5 GiB", 537), ("612.6mb", 613)]:
        assert megabytes_left(size) - base == pytest.approx(megabytes - 400, abs=5)


@pytest.mark.parametrize("size", ["1,5G", "G", "4X", "4Gx", "-1G", "1.5", "nan", "1e30"])
def test_what_is_no_size_is_refused(famc, size):
    assert "such as 500M or 1.5G" in famc(*FIT, f"--memory={size}", "--out", "fit", status=2).stderr


def saved_states(famc):
    """For each checkpoint of the search in `broken`: its step, and whether it holds a best state."""
    states = {}
    for path in famc.folder.glob("broken/runs/*.checkpoint"):
        try:
            with h5py.File(io.BytesIO(path.read_bytes())) as file:
                if "running" in file:
                    states[path] = (file["running"].attrs["steps"], "best" in file)
        except FileNotFoundError:
            pass
    return states


def table(famc, name):
    return pd.read_csv(famc.folder / name, sep="\t", dtype=str).drop(columns="seconds", errors="ignore")


def stop_when(famc, command, condition, stop):
    options = ["--out", "broken", "--resume", "--threads", 1, "--checkpoint-every", 0]
    process = famc.start(*command, *options, stderr=subprocess.PIPE, text=True)
    wait_for(process, condition)
    process.send_signal(stop)
    said = process.communicate()[1]
    if stop != signal.SIGKILL:
        assert (process.returncode, said.splitlines()[-1]) == (1, "Interrupted. To go on, add --resume.")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_comparison_resumes_to_the_table_of_an_unbroken_one(famc, stop):
    command = [*COMPARE, "--steps", 1500]
    famc(*command, "--out", "whole")
    stop_when(famc, command, lambda: any(step > 10 for step, _ in saved_states(famc).values()), stop)
    ((step, _),) = saved_states(famc).values()
    assert f"Resuming a fit from step {step}." in famc(*command, "--out", "broken", "--resume").stderr
    pd.testing.assert_frame_equal(table(famc, "broken/comparison.tsv"), table(famc, "whole/comparison.tsv"))
    assert listing(famc.folder / "broken") == listing(famc.folder / "whole")


def test_a_signal_saves_every_fit_in_progress_without_waiting_for_a_checkpoint(famc):
    shown = on_terminal(famc, *COMPARE, "--out", "broken", "--steps", 10**9, "--threads", 1, until=b"  ELBO ")
    assert b"fit 1 of 2: step " in shown and b"Interrupted" in shown
    ((step, _),) = saved_states(famc).values()
    assert step > 0


@pytest.mark.parametrize("stop", ["validation", "likelihood"])
def test_a_network_stopped_in_each_stage_resumes_to_the_bits_of_an_unbroken_one(famc, stop):
    command = [*NETWORK, "--stop", stop, "--steps", 250]
    famc(*command, "--out", "whole")
    stop_when(
        famc, command, lambda: any(has_best for _, has_best in saved_states(famc).values()), signal.SIGTERM
    )
    (first,) = saved_states(famc)
    if stop == "likelihood":
        later = lambda: any(path != first and has_best for path, (_, has_best) in saved_states(famc).items())  # noqa: E731
        stop_when(famc, command, later, signal.SIGINT)
    assert "Resuming a fit from step" in famc(*command, "--out", "broken", "--resume").stderr
    assert not list(famc.folder.glob("broken/runs/*.checkpoint*"))
    assert numbers(famc, "broken/fit") == numbers(famc, "whole/fit")
    for name in ("search", "evaluation", "calibration", "edges"):
        pd.testing.assert_frame_equal(table(famc, f"broken/{name}.tsv"), table(famc, f"whole/{name}.tsv"))
    # Whether a summary is kept depends on how long it took.
    broken, whole = (
        [name for name in listing(famc.folder / out) if "fit.cache" not in name]
        for out in ("broken", "whole")
    )
    assert broken == whole


def test_a_finished_search_keeps_the_checkpoints_of_jobs_that_have_no_outcome(famc):
    command = [*COMPARE, "--steps", 1500]
    stop_when(
        famc, command, lambda: any(step > 10 for step, _ in saved_states(famc).values()), signal.SIGTERM
    )
    ((step, _),) = saved_states(famc).values()
    famc(*COMPARE, "--steps", 5, "--out", "broken", "--resume")
    assert f"Resuming a fit from step {step}." in famc(*command, "--out", "broken", "--resume").stderr
    assert not list(famc.folder.glob("broken/runs/*.checkpoint*"))


def test_a_damaged_checkpoint_is_fitted_again(famc):
    command = [*COMPARE, "--steps", 1500]
    stop_when(famc, command, lambda: saved_states(famc), signal.SIGTERM)
    (path,) = saved_states(famc)
    path.write_bytes(path.read_bytes()[:2000])
    assert "Resuming" not in famc(*command, "--out", "broken", "--resume").stderr
    assert list(table(famc, "broken/comparison.tsv").steps) == ["1500"] * 2


@pytest.mark.parametrize(
    "command", [["report", "fit"], ["export", "fit", "--format", "h5ad", "--to", "a.h5ad"]]
)
def test_a_stage_that_reports_nothing_is_shown_with_its_time(famc, command):
    famc(*FIT, "--out", "fit", "--steps", 5)
    famc("export", "fit", "z", "--stat", "sd")
    os.mkfifo(famc.folder / "never.tsv")
    assert b"measuring the factors  (1 s)" in on_terminal(
        famc, *command, "--annotate", "never.tsv", until=b"(1 s)"
    )


def test_a_slow_summary_is_computed_once_and_only_for_its_own_fit(famc):
    fit = ["fit", *NETWORK[1:], "--steps", 20]
    famc(*fit, "--out", "fit")
    famc(*fit, "--out", "other", "--seed", 1, "--set", "leak=0.5")
    edges, others = (famc("export", out, "edge").stdout for out in ("fit", "other"))
    cache = famc.folder / "fit/fit.cache"
    assert edges != others and not cache.exists()

    done = famc("export", "fit", "edge", env=shimmed(famc, SLOW=1, READ_ONLY=1))
    assert done.stdout == edges and "Read-only file system" in done.stderr

    def stamps_after(*command):
        """Each summary now seems slow, so one that is computed is also written."""
        done = famc(*command, env=shimmed(famc, SLOW=1))
        return done.stdout, {path.name: path.stat().st_mtime_ns for path in cache.glob("edge.*")}

    _, stamps = stamps_after("report", "fit")
    assert sorted(stamps) == ["edge.mean", "edge.sd"]
    page = (famc.folder / "fit/report.html").read_text()
    assert stamps_after("export", "fit", "edge") == (edges, stamps)
    assert stamps_after("report", "fit")[1] == stamps
    assert (famc.folder / "fit/report.html").read_text() == page

    whole = (cache / "edge.mean").read_bytes()
    for wrong in (whole[:-4], whole[:-4] + b"oops", (cache / "edge.sd").read_bytes()):
        (cache / "edge.mean").write_bytes(wrong)
        assert famc("export", "fit", "edge").stdout == edges
    (cache / "edge.mean").write_bytes(whole)
    (famc.folder / "other/fit.h5").rename(famc.folder / "fit/fit.h5")
    assert famc("export", "fit", "edge").stdout == others


@pytest.mark.parametrize("how", ["--overwrite", "--resume"])
def test_the_products_of_a_replaced_fit_go_with_it(famc, how):
    famc(*FIT, "--out", "fit", "--steps", 5)
    bare = listing(famc.folder / "fit")
    famc("report", "fit")
    famc("export", "fit", "z", env=shimmed(famc, SLOW=1))
    made = listing(famc.folder / "fit")
    assert {"report.html", "fit.cache/z.mean"} < set(made)
    famc(*FIT, "--set", "absent=1", "--out", "fit", how, status=2)
    assert listing(famc.folder / "fit") == made
    famc(*FIT, "--out", "fit", "--steps", 9, how)
    assert listing(famc.folder / "fit") == bare

    (famc.folder / "fit/report.html").write_text("<title>My analysis</title>")
    famc(*FIT, "--out", "fit", "--steps", 12, how)
    assert (famc.folder / "fit/report.html").exists()


@pytest.mark.parametrize(
    ("command", "more"), [(COMPARE, ["--refit"]), (NETWORK, ["--data", "expression=expression.tsv"])]
)
def test_an_overwritten_search_leaves_nothing_of_the_old_one(famc, command, more):
    famc(*command, *more, "--out", "out", "--steps", 5)
    famc("report", "out")
    old = listing(famc.folder / "out")
    famc(*command, "--set", "absent=1", "--out", "out", "--overwrite", status=2)
    assert listing(famc.folder / "out") == old
    (famc.folder / "out/runs/notes.txt").touch()
    famc(*command, "--out", "out", "--steps", 6, "--overwrite")
    famc(*command, "--out", "fresh", "--steps", 6)
    assert listing(famc.folder / "out") == sorted([*listing(famc.folder / "fresh"), "runs/notes.txt"])


def test_a_limit_on_file_size_is_an_error_that_leaves_nothing(famc):
    famc(*FIT, "--out", "fit", "--steps", 5)
    before = listing(famc.folder)
    exports = [["export", "fit", "--format", form, "--to", "a.h5"] for form in ("h5ad", "h5mu", "mofa")]
    for command in (["report", "fit"], *exports):
        done = famc(
            *command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        )
        assert "cannot write" in done.stderr and "File too large" in done.stderr
        assert listing(famc.folder) == before


@pytest.mark.parametrize("counts", [False, True])
def test_an_option_is_recorded_by_its_value(famc, counts):
    simulate(famc, counts)
    famc("fit", "grn", *DATA, "--set", "sharpness=2 * 8", "--steps", 2, "--out", "fit")
    options = summary(famc, "fit")["options"]
    assert (options["counts"], options["sharpness"], options["reliability"]) == (
        str(int(counts)),
        "16",
        "0.9",
    )
    famc("export", "fit", "--format", "h5ad", "--to", "a.h5ad")
    with h5py.File(famc.folder / "a.h5ad") as file:
        assert file["uns/famc/options/counts"].asstr()[()] == options["counts"]
