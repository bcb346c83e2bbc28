"""Fits in minibatches, in blocks under a budget, and on several ranks, against plain fits."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pandas as pd
import pytest
from gpu.cases import CASES, GRADIENTS, arrays, workloads

from driver import MEASURE  # isort: skip

TIED = {"ojsnmf", "walks"}
REGRESSION = """
axis sample
data y[sample]
data x[sample]
latent a ~ Normal(0, 10)
latent b ~ Normal(0, 10)
observe y ~ Normal(a + b * x, 1)
"""


def summary(famc, fit):
    return json.loads((famc.folder / fit / "summary.json").read_text())


def assert_same_fit(famc, one, other, tolerance):
    assert summary(famc, one)["elbo"] == pytest.approx(summary(famc, other)["elbo"], rel=tolerance / 30)
    wanted, found = arrays(famc.folder / one), arrays(famc.folder / other)
    assert wanted.keys() == found.keys()
    for name, values in wanted.items():
        assert np.linalg.norm(found[name] - values) < tolerance * (np.linalg.norm(values) + 1), name


def data(famc, tables):
    sources = workloads.saved(tables, famc.folder)
    return [word for name, source in sources.items() for word in ("--data", f"{name}={source}")]


def counts(famc, cells=1500, genes=150):
    return [
        "fit",
        "glm_pca",
        *data(famc, {"counts": workloads.counts(cells, genes, 0)["y"]}),
        "--set",
        "factor=3",
    ]


def regression(famc, rows, more=""):
    """Returns the command, and the exact posterior mean."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=rows))
    table = pd.DataFrame({"x": x, "y": 3 - 2 * x + x**2 + rng.normal(size=rows)}).add_prefix("s", axis=0)
    table.to_csv(famc.folder / "table.csv")
    (famc.folder / "model.fam").write_text(REGRESSION + more)
    design = np.column_stack([np.ones(rows), x])
    exact = np.linalg.solve(design.T @ design + np.eye(2) / 100, design.T @ table.y)
    return ["fit", "model.fam", "--data", "x=table.csv:x", "--data", "y=table.csv:y"], exact


def coefficients(famc, fit):
    found = arrays(famc.folder / fit)
    return [np.array([found[f"{name}/{part}"].item() for name in "ab"]) for part in ("location", "log_scale")]


MINIBATCH_CASES = {
    "mofa": lambda: {"a": workloads.gaussian(1200, 90, 1, missing=0.1)["y"]},
    "cellij": lambda: {"a": workloads.gaussian(1200, 90, 2)["y"]},
    "glm_pca": lambda: {"counts": workloads.counts(1500, 150, 3)["y"]},
    "zinb_wave": lambda: {"counts": workloads.counts(1000, 100, 4)["y"]},
}


@pytest.mark.parametrize("model", MINIBATCH_CASES)
def test_minibatches_converge_to_the_full_batchs_elbo(famc, model):
    fit = ["fit", model, *data(famc, MINIBATCH_CASES[model]())]
    famc(*fit, "--out", "full")
    assert "minibatches of up to" in famc(*fit, "--batch", 128, "--out", "mini").stderr
    full, mini = summary(famc, "full"), summary(famc, "mini")
    assert (mini["status"], full["batch"]) == ("converged", 0)
    assert 100 < mini["batch"] <= 128
    assert mini["elbo"] > full["elbo"] - 0.005 * full["inputs"][0]["entries"]


@pytest.mark.parametrize(("rows", "options"), [(3000, ["--batch", 100]), (120_000, [])])
def test_sorted_samples_give_the_exact_posterior(famc, rows, options):
    fit, exact = regression(famc, rows)
    notice = famc(*fit, *options, "--out", "fit").stderr
    assert ("minibatches" if options else "The samples are many") in notice
    locations, log_scales = coefficients(famc, "fit")
    assert locations == pytest.approx(exact, abs=0.2 / np.sqrt(rows))
    assert np.exp(log_scales) == pytest.approx(1 / np.sqrt(rows), rel=0.05)


def test_a_batch_of_all_the_samples_is_the_plain_fit(famc):
    famc(*counts(famc), "--steps", 10, "--out", "plain")
    famc(*counts(famc), "--steps", 10, "--batch", 1500, "--out", "all")
    assert summary(famc, "all")["elbo"] == summary(famc, "plain")["elbo"]


@pytest.mark.parametrize(
    ("options", "ranks", "manner"), [(["--batch", 10], 1, "in minibatches"), ([], 2, "on several ranks")]
)
def test_a_model_that_ties_its_samples_is_told_why(famc, options, ranks, manner):
    fit, _ = regression(famc, 50, "latent u[sample] ~ Normal(0, 1)\ntarget += -sum(sample, u)^2\n")
    message = famc(*fit, *options, "--out", "fit", ranks=ranks, status=2).stderr
    assert message.count(f"cannot be fitted {manner}") == 1
    assert "model.fam:9" in message
    assert "a function of a sum of latents" in message


def test_minibatches_resume_to_the_same_bits(famc):
    fit = [*counts(famc), "--batch", 200]
    famc(*fit, "--steps", 13, "--out", "broken")
    famc(*fit, "--steps", 30, "--out", "broken", "--resume")
    famc(*fit, "--steps", 30, "--out", "whole")
    wanted, found = arrays(famc.folder / "whole"), arrays(famc.folder / "broken")
    assert all(np.array_equal(found[name], values) for name, values in wanted.items())


@pytest.mark.parametrize("case", sorted(set(CASES) - {"one_sample"}))
def test_three_ranks_have_the_gradients_of_one_process(famc, case):
    fit = ["fit", *CASES[case].arguments(famc.folder), *GRADIENTS, "--threads", 1]
    if case in TIED:
        assert "needs all its samples at once" in famc(*fit, "--out", "three", ranks=3, status=2).stderr
        return
    famc(*fit, "--out", "one")
    famc(*fit, "--out", "three", ranks=3)
    assert summary(famc, "three")["ranks"] == 3
    assert_same_fit(famc, "one", "three", CASES[case].tolerances(GRADIENTS)[1])


@pytest.mark.parametrize("options", [[], ["--batch", 200]])
def test_a_checkpoint_resumes_on_any_number_of_ranks(famc, options):
    fit = [*counts(famc), *options, "--threads", 1]
    famc(*fit, "--steps", 12, "--out", "whole")
    for steps, ranks in ((3, 1), (6, 3), (9, 2), (12, 1)):
        famc(*fit, "--steps", steps, "--out", "moved", "--resume", ranks=ranks)
    assert_same_fit(famc, "whole", "moved", 1e-2)


def test_a_whole_fit_on_two_ranks_ends_where_one_process_does(famc):
    fit = ["fit", "mofa", *data(famc, MINIBATCH_CASES["mofa"]()), "--threads", 1]
    famc(*fit, "--out", "one")
    assert famc(*fit, "--out", "two", ranks=2).stderr.count("Converged") == 1
    assert summary(famc, "two")["elbo"] == pytest.approx(summary(famc, "one")["elbo"], rel=1e-5)
    pd.testing.assert_frame_equal(
        famc.table("export", "one", "z"), famc.table("export", "two", "z"), atol=0.02
    )


def test_a_rank_that_dies_ends_the_job_and_leaves_the_checkpoint_whole(famc):
    fit = [*counts(famc), "--threads", 1, "--out", "fit"]
    job = famc.start(
        *fit, "--steps", 10**9, "--checkpoint-every", 0, ranks=2, stderr=subprocess.PIPE, text=True
    )
    while not (famc.folder / "fit/fit.h5").exists():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.01)
    ranks = subprocess.check_output(["pgrep", "-P", str(job.pid)], text=True).split()
    os.kill(int(ranks[-1]), signal.SIGKILL)
    assert "rank 1" in job.communicate()[1]
    assert job.returncode > 0
    with h5py.File(famc.folder / "fit/fit.h5") as file:
        steps = file.attrs["steps"] + 3
    assert "Resuming from step" in famc(*fit, "--steps", steps, "--resume").stderr
    famc(*fit[:-1], "whole", "--steps", steps)
    assert_same_fit(famc, "whole", "fit", 1e-2)


def test_famc_does_not_link_mpi(famc):
    libraries = subprocess.check_output(["ldd", famc.executable], text=True)
    assert "libhdf5" in libraries
    assert "libmpi" not in libraries


def test_a_rare_kind_of_sample_gets_its_factor(famc):
    """Its direction stands little above the noise, and a pilot fit would not see it at all."""
    rng = np.random.default_rng(0)
    rows, columns = 100_000, 300
    is_rare = np.zeros(rows)
    is_rare[rng.choice(rows, 150, replace=False)] = 1
    y = rng.standard_normal((rows, columns), "float32")
    y += np.outer(rng.normal(size=rows), rng.normal(size=columns)) + np.outer(
        is_rare, rng.normal(0, 1.3, columns)
    )
    fit = ["fit", "mofa", *data(famc, {"a": workloads.labelled(y, "c", "g")}), "--overwrite", "--out", "fit"]
    assert "a pilot fit to 14%" in famc(*fit, "--set", "factor=1").stderr
    assert "pilot" not in famc(*fit, "--set", "factor=3").stderr
    assert famc.table("export", "fit", "z").corrwith(pd.Series(is_rare).add_prefix("c")).abs().max() > 0.6


def test_a_fit_resumes_from_each_stage_of_its_start(famc):
    fit = ["fit", "mofa", *data(famc, {"a": workloads.real(100_000, 20, 0)["y"]}), "--set", "factor=2"]
    process = famc.start(*fit, "--out", "whole", "--checkpoint-every", 0, stderr=subprocess.DEVNULL)
    checkpoints = {}
    file = famc.folder / "whole/fit.h5"
    while process.poll() is None:
        time.sleep(0.005)
        # The fit stands still while its checkpoint is read, so that no phase passes unseen.
        process.send_signal(signal.SIGSTOP)
        if file.exists():
            with h5py.File(io.BytesIO(saved := file.read_bytes())) as opened:
                if "phase" in (numbers := opened["optimiser/numbers"].attrs):
                    checkpoints.setdefault(numbers["phase"], saved)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == 0
    assert sorted(checkpoints)[:3] == [0, 1, 2]
    for stage, saved in checkpoints.items():
        (famc.folder / f"{stage}").mkdir()
        (famc.folder / f"{stage}/fit.h5").write_bytes(saved)
        assert "Resuming" in famc(*fit, "--out", stage, "--resume").stderr
        assert summary(famc, f"{stage}")["elbo"] == summary(famc, "whole")["elbo"]


def test_a_budget_holds_and_changes_only_rounding(famc):
    fit = [*counts(famc, 60_000, 600), "--set", "factor=20", "--steps", 8]
    famc(*fit, "--out", "free")
    command = [sys.executable, "-S", "-c", MEASURE, famc.executable, *map(str, fit), "--memory", "220M"]
    done = subprocess.run([*command, "--out", "held"], cwd=famc.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "stay in a scratch file" in done.stderr
    assert int(done.stdout.split()[1]) < 220e6
    assert summary(famc, "held")["elbo"] == pytest.approx(summary(famc, "free")["elbo"], abs=20)
    assert sorted(os.listdir(famc.folder / "held")) == sorted(os.listdir(famc.folder / "free"))


def fit_table(famc, model, table, ranks=1):
    table.add_prefix("s", axis=0).to_csv(famc.folder / "table.csv")
    (famc.folder / "model.fam").write_text(model)
    sources = [word for name in table for word in ("--data", f"{name}=table.csv:{name}")]
    notices = famc("fit", "model.fam", *sources, "--out", "fit", ranks=ranks).stderr
    assert summary(famc, "fit")["status"] == "converged"
    return notices


@pytest.mark.parametrize(("rows", "size", "ranks"), [(100_000, 12, 1), (300_000, 3, 2)])
def test_small_groups_among_many_samples_get_their_own_estimates(famc, rows, size, ranks):
    rng = np.random.default_rng(0)
    groups = np.zeros(rows, int)
    groups[rng.choice(rows, 40 * size, replace=False)] = np.repeat(np.arange(1, 41), size)
    table = pd.DataFrame({"y": rng.normal(groups % 3), "g": [f"b{group}" for group in groups]})
    model = """
    axis sample, batch
    data y[sample]
    data g[sample] : batch
    param mu[batch]
    param sigma[batch] : positive
    observe y ~ Normal(mu[batch = g], sigma[batch = g])
    """
    assert "pilot" not in fit_table(famc, model, table, ranks)
    found = famc.table("export", "fit", "sigma").iloc[:, 0]
    assert found.to_numpy() == pytest.approx(table.groupby("g").y.std(ddof=0)[found.index], rel=0.02)


def test_samples_outside_the_pilot_start_from_their_own_priors(famc):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(1, 0.5, 100_000)))
    model = """
    axis sample
    data c[sample]
    data e[sample]
    latent a ~ Normal(0, 3)
    latent u[sample] ~ Normal(e, 0.5)
    observe c ~ Poisson(exp(a + u - e))
    """
    notices = fit_table(famc, model, pd.DataFrame({"c": counts, "e": rng.normal(0, 25, len(counts))}))
    assert "pilot fit" in notices
    assert "diverged" not in notices
    assert float(famc("export", "fit", "a").stdout) == pytest.approx(1, abs=0.02)
