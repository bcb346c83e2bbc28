"""`famc compare` under mpirun, against one process."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from test_compare import FACTORS, MEANS, save


def compare(famc, ranks, model, *options, out="out", status=0):
    (famc.folder / "m.fam").write_text(model)
    return famc("compare", "m.fam", "--data", "y=y.tsv", "--out", out, *options, status=status, ranks=ranks)


def table(famc, out="out"):
    return pd.read_csv(famc.folder / out / "comparison.tsv", sep="\t", dtype=str).drop(columns="seconds")


@pytest.fixture(autouse=True)
def data(famc):
    rng = np.random.default_rng(0)
    save(famc, rng.normal(size=(40, 2)) @ rng.normal(size=(2, 15)) + 0.3 * rng.normal(size=(40, 15)))


def test_ranks_give_one_process_s_table_once(famc):
    options = ["--vary", "factor=1,oops,2,3", "--seeds", 2, "--steps", 100, "--refit"]
    alone = compare(famc, 1, FACTORS, *options, out="alone")
    spread = compare(famc, 3, FACTORS, *options)
    pd.testing.assert_frame_equal(table(famc), table(famc, "alone"))
    assert list(table(famc).status) == ["max_steps"] * 3 + ["failed"]
    assert len(spread.stdout.splitlines()) == len(alone.stdout.splitlines()) == 5
    assert len(spread.stderr.splitlines()) == len(alone.stderr.splitlines())
    best = [json.loads((famc.folder / out / "best/summary.json").read_text()) for out in ("alone", "out")]
    assert best[0]["elbo"] == best[1]["elbo"]


def test_a_comparison_resumes_on_other_ranks(famc):
    options = ["--vary", "noise=1,2,3,4,5"]
    compare(famc, 2, MEANS, *options)
    first = table(famc)
    runs = sorted((famc.folder / "out/runs").iterdir())
    assert len(runs) == 5
    assert compare(famc, 2, MEANS, *options, status=2).stderr.count("--resume") == 1
    for lost in [*runs[:2], famc.folder / "out/comparison.tsv"]:
        lost.unlink()
    assert compare(famc, 3, MEANS, *options, "--resume").stderr.count("Took 3 of 5") == 1
    pd.testing.assert_frame_equal(table(famc), first)


def test_a_stopped_job_keeps_the_fits_that_were_finished(famc):
    (famc.folder / "m.fam").write_text(MEANS)
    options = ["--vary", "noise=1,2,3,4,5,6", "--threads", 1, "--steps", 20000]
    job = famc.start("compare", "m.fam", "--data", "y=y.tsv", "--out", "out", *options, ranks=2)
    while job.poll() is None and not list(famc.folder.glob("out/runs/*.json")):
        time.sleep(0.01)
    job.terminate()
    job.wait()
    finished = len(list(famc.folder.glob("out/runs/*.json")))
    assert f"Took {finished} of 6" in compare(famc, 2, MEANS, *options, "--resume").stderr
    assert len(table(famc)) == 6


def test_a_model_that_ties_its_samples_is_compared_and_refitted_with_ranks_to_spare(famc):
    compare(famc, 3, FACTORS + "target += -sum(row, z)^2\n", "--vary", "factor=1,2", "--steps", 50, "--refit")
    assert list(table(famc).status) == ["max_steps"] * 2
    assert (famc.folder / "out/best/fit.h5").exists()


def test_a_mistake_that_every_candidate_makes_is_said_once(famc):
    peeking = MEANS.replace("(level,", "(level + y,")
    assert compare(famc, 2, peeking, "--vary", "noise=1,2", status=2).stderr.count("the very entry") == 1
