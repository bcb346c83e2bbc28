"""No work is lost: overwriting, signals, checkpoints, resuming, full disks and old files."""

import io
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

STORED = Path(__file__).parent / "stored_fits"
FIT = [
    "fit",
    "cellij",
    "--data",
    "a=a.csv",
    "--data",
    "b=b.csv",
    "--set",
    "b.likelihood=Binary",
    "--set",
    "factor=3",
]
ENDLESS = ["--steps", 10**9, "--threads", 1]


@pytest.fixture(autouse=True)
def views(tmp_path):
    """A Gaussian view with holes, and a sparse binary one that lacks some samples."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(60, 2)) * [1, 3]
    a = (
        pd.DataFrame(z @ rng.normal(size=(2, 15)) + rng.normal(size=(60, 15)))
        .add_prefix("a")
        .add_prefix("s", axis=0)
    )
    b = pd.DataFrame(z @ rng.normal(size=(2, 90)) + rng.logistic(size=(60, 90)) > 5, a.index).add_prefix("b")
    a.mask(rng.random(a.shape) < 0.05).to_csv(tmp_path / "a.csv")
    b.astype(int).iloc[5:].to_csv(tmp_path / "b.csv")


def summary(famc, out):
    return json.loads((famc.folder / out / "summary.json").read_text())


def numbers(famc, out):
    """Every array of the posterior and of the optimiser, as bytes."""
    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset) and name.startswith(("posterior", "optimiser")):
            found[name] = item[()].tobytes()

    with h5py.File(famc.folder / out / "fit.h5") as file:
        file.visititems(visit)
    assert found
    return found


def start_and_checkpoint(famc, out, *options):
    process = famc.start(
        *FIT, "--out", out, "--checkpoint-every", 0, *options, stderr=subprocess.PIPE, text=True
    )
    while not (famc.folder / out / "fit.h5").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    return process


def test_a_fit_is_overwritten_only_when_asked(famc, tmp_path):
    (tmp_path / "fit").mkdir()
    (tmp_path / "fit/notes.txt").write_text("mine")
    famc(*FIT, "--out", "fit", "--steps", 5)
    before = numbers(famc, "fit")
    assert "already holds a fit" in famc(*FIT, "--out", "fit", "--steps", 9, status=2).stderr
    famc(*FIT, "--data", "c=absent.csv", "--out", "fit", "--overwrite", status=2)
    assert numbers(famc, "fit") == before
    famc(*FIT, "--out", "fit", "--steps", 9, "--overwrite")
    assert summary(famc, "fit")["steps"] == 9
    assert sorted(os.listdir(tmp_path / "fit")) == [
        "fit.h5",
        "notes.txt",
        "summary.json",
        "variance_explained.tsv",
    ]


def test_another_tools_file_is_not_replaced(famc, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    assert "summary.json already exists" in famc(*FIT, "--out", ".", status=2).stderr
    assert (tmp_path / "summary.json").read_text() == "mine"


@pytest.mark.parametrize("out", ["a.csv", "a.csv/fit"])
def test_an_unwritable_folder_is_refused_before_the_data_are_read(famc, out):
    assert "cannot write to the folder" in famc(*FIT, "--data", "c=absent.csv", "--out", out, status=2).stderr


def test_two_fits_cannot_share_a_folder(famc):
    start_and_checkpoint(famc, "fit", *ENDLESS)
    assert "another famc is writing" in famc(*FIT, "--out", "fit", "--overwrite", status=2).stderr


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU, signal.SIGKILL]
)
def test_a_stopped_fit_resumes_to_the_bits_of_an_unbroken_one(famc, stop):
    process = start_and_checkpoint(famc, "broken", *ENDLESS)
    time.sleep(0.05)
    process.send_signal(stop)
    process.communicate()
    if stop != signal.SIGKILL:
        assert (process.returncode, summary(famc, "broken")["status"]) == (1, "interrupted")
    assert "has not converged" in famc("export", "broken", "z").stderr
    with h5py.File(famc.folder / "broken/fit.h5") as file:
        steps = file.attrs["steps"] + 70
    assert "Resuming from step" in famc(*FIT, "--out", "broken", "--steps", steps, "--resume").stderr
    famc(*FIT, "--out", "whole", "--steps", steps, "--threads", 2)
    assert numbers(famc, "broken") == numbers(famc, "whole")


def test_a_default_fit_resumes_to_the_same_bits(famc):
    famc(*FIT, "--out", "whole")
    process = start_and_checkpoint(famc, "broken")
    process.terminate()
    process.communicate()
    famc(*FIT, "--out", "broken", "--resume")
    assert numbers(famc, "broken") == numbers(famc, "whole")
    famc(*FIT, "--out", "whole", "--resume")
    assert numbers(famc, "broken") == numbers(famc, "whole")
    assert summary(famc, "whole")["status"] == "converged"


def test_no_checkpoint_of_a_later_start_passes_for_converged(famc):
    process = start_and_checkpoint(famc, "fit", "--starts", 3)
    while process.poll() is None:
        with h5py.File(io.BytesIO((famc.folder / "fit/fit.h5").read_bytes())) as file:
            assert file.attrs["status"] == "interrupted" or np.isfinite(file.attrs["elbo"])
        time.sleep(0.02)
    assert summary(famc, "fit")["status"] == "converged"


def test_a_finished_fit_takes_more_steps(famc):
    assert "starts afresh" in famc(*FIT, "--out", "parts", "--steps", 37, "--resume").stderr
    famc(*FIT, "--out", "parts", "--steps", 120, "--resume")
    famc(*FIT, "--out", "whole", "--steps", 120)
    assert numbers(famc, "parts") == numbers(famc, "whole")
    assert summary(famc, "parts")["elbo"] == summary(famc, "whole")["elbo"]


def test_a_fit_that_ran_out_of_steps_says_so_and_can_go_on(famc):
    assert "not converged" in famc(*FIT, "--out", "fit", "--max-steps", 20).stderr
    assert summary(famc, "fit")["status"] == "max_steps"
    famc(*FIT, "--out", "fit", "--resume")
    assert summary(famc, "fit")["status"] == "converged"


def test_resuming_refuses_any_change(famc, tmp_path):
    famc(*FIT, "--out", "fit", "--steps", 10)
    before = (tmp_path / "fit/fit.h5").read_bytes()

    def refusal(*options, fit=FIT, steps=("--steps", 20)):
        return famc(*fit, "--out", "fit", "--resume", *steps, *options, status=2).stderr

    assert "--seed was 0, and is now 1" in refusal("--seed", 1)
    assert "--rate was not given, and is now 0.5" in refusal("--rate", 0.5)
    assert "factor was 3, and is now 4" in refusal(fit=[*FIT[:-1], "factor=4"])
    assert "--steps was 10, and is now not given" in refusal(steps=())
    assert "it has taken 10 steps" in refusal(steps=("--steps", 5))
    assert "names given to --data" in refusal("--data", "c=a.csv")
    (tmp_path / "mine.fam").write_text(famc("models", "cellij").stdout + "target += 0 * z\n")
    assert "the model's text has changed" in refusal(fit=["fit", "mine.fam", *FIT[2:]])
    a = pd.read_csv(tmp_path / "a.csv", index_col=0)
    a.rename(columns={"a0": "other"}).to_csv(tmp_path / "a.csv")
    assert "the labels of 'a.feature' have changed" in refusal()
    a.iloc[3, 3] = 0.125
    a.to_csv(tmp_path / "a.csv")
    assert "the values of 'a.y' have changed" in refusal()
    assert (tmp_path / "fit/fit.h5").read_bytes() == before


def test_a_full_disk_leaves_the_last_checkpoint_whole(famc, tmp_path):
    famc(*FIT, "--out", "fit", "--steps", 10)
    before = (tmp_path / "fit/fit.h5").read_bytes()
    (tmp_path / "temporary").mkdir()
    for limit in (100, len(before) // 4, len(before) // 2):
        done = famc(
            *FIT, "--out", "fit", "--steps", 80, "--resume", "--checkpoint-every", 0, status=1,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        )  # fmt: skip
        assert "warning: no checkpoint at step" in done.stderr
        assert "File too large" in done.stderr
        assert (tmp_path / "fit/fit.h5").read_bytes() == before
        assert not list(tmp_path.glob("fit/*.partial")) + list(tmp_path.glob("temporary/*"))


def test_a_fit_outlasts_a_disk_that_is_full_for_a_while(famc):
    process = start_and_checkpoint(famc, "fit", *ENDLESS)
    for limit in (100, 20_000, 60_000):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        warnings = (line for line in process.stderr if line.startswith("warning"))
        assert all("File too large" in next(warnings) for _ in range(3))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    process.terminate()
    assert "Saved in fit" in process.communicate()[1]
    assert famc.table("export", "fit", "z").shape == (60, 3)


def test_a_fit_whose_folder_has_gone_is_saved_elsewhere(famc, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    process = start_and_checkpoint(famc, "fit", *ENDLESS)
    (tmp_path / "fit").rename(tmp_path / "gone")
    process.terminate()
    rescued = re.search(r"the fit was saved in (.*) instead", process.communicate()[1])[1]
    assert process.returncode == 1
    assert famc.table("export", rescued, "z").shape == (60, 3)


def test_a_job_too_large_for_memory_is_refused_before_the_fit(famc, tmp_path):
    pd.DataFrame(np.eye(2000)[:20] + 1).add_prefix("f").add_prefix("s", axis=0).to_csv(tmp_path / "wide.csv")
    done = famc(
        "fit", "cellij", "--data", "a=wide.csv", "--set", "factor=50000", "--out", "fit", "--threads", 1, status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )  # fmt: skip
    assert re.search(r"needs about [\d.]+ GB .* ulimit -v leaves", done.stderr)
    assert "would fit" in done.stderr
    assert not (tmp_path / "fit").exists()


def test_the_file_is_enough_once_the_inputs_have_gone(famc, tmp_path):
    (tmp_path / "mine.fam").write_text(famc("models", "cellij").stdout)
    famc("fit", "mine.fam", *FIT[2:], "--out", "fit")
    a = pd.read_csv(tmp_path / "a.csv", index_col=0)
    (tmp_path / "fit/fit.h5").rename(tmp_path / "moved.h5")
    for name in ("a.csv", "b.csv", "mine.fam"):
        (tmp_path / name).unlink()
    assert np.nanstd(famc.table("predict", "moved.h5", "a") - a) < 1.1
    odds = famc.table("predict", "moved.h5", "b.y")
    assert odds.shape == (60, 90)
    assert 0 <= odds.min(axis=None) < odds.max(axis=None) <= 1

    with h5py.File(tmp_path / "moved.h5") as file:
        guide = file["posterior/z"]
        z = pd.DataFrame(
            guide["location"][()], *(file["labels"][axis].asstr()[()] for axis in guide.attrs["axes"])
        )
        assert "offsets" in file["data/b.y"]
    exported = famc.table("export", "moved.h5", "z")
    np.testing.assert_allclose(z.loc[exported.index, exported.columns], exported, rtol=1e-6, atol=1e-30)


def test_the_variance_table_matches_the_summary(famc):
    famc(*FIT, "--out", "fit")
    table = pd.read_csv(famc.folder / "fit/variance_explained.tsv", sep="\t")
    (factors,) = summary(famc, "fit")["factors"]
    assert list(factors["variance_explained"]) == ["a.y", "b.y"]
    for view, shares in factors["variance_explained"].items():
        np.testing.assert_allclose(
            table[table["view"] == view]["variance_explained_percent"] / 100, shares["per_factor"], rtol=1e-5
        )


@pytest.mark.parametrize("stored", sorted(STORED.glob("*.h5")), ids=lambda path: path.stem)
def test_a_stored_fit_of_each_format_opens(famc, stored):
    with h5py.File(stored) as file:
        z, w, level = (file[f"posterior/{name}/location"][()] for name in ("z", "w", "level"))
        gate = 1 / (1 + np.exp(-file["posterior/w/gate_logit"][()].astype(float)))
        expected = level[file["data/group/codes"][()]] + z @ (gate * w).T
    predicted = pd.read_csv(io.StringIO(famc("predict", stored, "y").stdout), sep="\t", index_col=0)
    assert list(predicted.index[:2]) == ["s0", "s1"]
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_the_current_format_has_a_stored_fit_and_a_newer_one_is_refused(famc, tmp_path):
    famc(*FIT, "--out", "fit", "--steps", 1)
    with h5py.File(tmp_path / "fit/fit.h5", "r+") as file:
        assert (STORED / f"format_{file.attrs['famc_format']}.h5").exists()
        file.attrs["famc_format"] += 1
    assert "Use a newer famc" in famc("export", "fit", "z", status=2).stderr


def test_a_damaged_file_is_an_error(famc, tmp_path):
    famc(*FIT, "--out", "fit", "--steps", 1)
    whole, damaged = tmp_path / "fit/fit.h5", tmp_path / "damaged.h5"
    damaged.write_bytes(whole.read_bytes()[:-1000])
    assert "damaged or cut short" in famc("export", damaged, "z", status=2).stderr
    for name in ("data/b.y/columns", "data/b.y/offsets", "data/a.y/holes"):
        shutil.copy(whole, damaged)
        with h5py.File(damaged, "r+") as file:
            file[name][-1] = 10**6
        assert "does not match the model" in famc("predict", damaged, "b.y", status=2).stderr
    h5py.File(damaged, "w").close()
    assert "was not written by famc" in famc("export", damaged, "z", status=2).stderr
