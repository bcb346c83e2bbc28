"""The CUDA back end without a GPU. The executable is the real one; NVIDIA's libraries are replaced by those
of tests/gpu/emulator, which it loads by the same names."""

import contextlib
import ctypes
import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from gpu.cases import CASES, GRADIENTS, SHORT_FIT, Case, arrays, differences, workloads

ROOT = Path(__file__).resolve().parent.parent
DRIVER, NVRTC = (str(ROOT / "build/emulator" / name) for name in ("libcuda.so.1", "libnvrtc.so.12"))
# The fibres' stacks are the emulator's own, which AddressSanitizer is not told of.
COMPILER = (
    "env -u LD_PRELOAD g++ -std=c++20 -O0 -w -shared -fPIC -fsanitize=address --param asan-stack=0 "
    "--param asan-instrumentation-with-call-threshold=0 "
    f"-include '{ROOT}/tests/gpu/emulator/kernel.hpp'"
)


def environment(*libraries, **settings):
    emulator = {f"EMULATOR_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | emulator | {"LD_PRELOAD": " ".join(libraries), "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Makes the environment in which kernels run on the host, under AddressSanitizer."""
    sanitiser = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    defaults = {"folder": tmp_path_factory.mktemp("kernels"), "compiler": COMPILER}
    return lambda **settings: (
        environment(sanitiser, DRIVER, NVRTC, **defaults | settings) | {"ASAN_OPTIONS": "detect_leaks=0"}
    )


def compare(famc, emulated, case, options, **settings):
    fit = ["fit", *CASES[case].arguments(famc.folder), *options]
    famc(*fit, "--out", "cpu", "--device", "cpu", "--threads", 1)
    for name, backwards in (("forwards", 0), ("backwards", 1)):
        famc(*fit, "--out", name, "--device", "cuda", env=emulated(backwards=backwards, **settings))
    forwards, backwards = (arrays(famc.folder / name) for name in ("forwards", "backwards"))
    for name, values in forwards.items():
        assert values.tobytes() == backwards[name].tobytes(), f"{name} depends on the order of the threads"
    assert summary(famc, "forwards")["elbo"] == summary(famc, "backwards")["elbo"]
    elbo, state = differences(famc.folder / "cpu", famc.folder / "forwards")
    most_elbo, most_state = CASES[case].tolerances(options)
    assert elbo < most_elbo
    assert state < most_state


def summary(famc, fit):
    return json.loads((famc.folder / fit / "summary.json").read_text())


def test_every_model_has_a_case():
    models = [*ROOT.glob("models/*.fam"), *ROOT.glob("tests/bench/models/*.fam")]
    assert {path.stem for path in models} == {case.model for case in CASES.values()}


@pytest.mark.parametrize("case", CASES)
def test_elbo_and_gradients_match_the_cpu(famc, emulated, case):
    compare(famc, emulated, case, GRADIENTS)


@pytest.mark.parametrize(("case", "shared"), [("grouped", 227 * 1024), ("counts", 0)])
def test_short_fit_matches_the_cpu_with_scratch_on_and_off_the_chip(famc, emulated, case, shared):
    compare(famc, emulated, case, SHORT_FIT, shared=shared)


@pytest.mark.parametrize(
    ("fault", "symptom"), [("__syncthreads()", "diverged"), ("fmaf(a, b, c) scratch[-1]", "AddressSanitizer")]
)
def test_emulator_notices_a_planted_fault(famc, emulated, fault, symptom):
    header = famc.folder / "fault.hpp"
    header.write_text(f"#define {fault}\n")
    fit = ["fit", *CASES["one_tile"].arguments(famc.folder), *GRADIENTS, "--out", "fit", "--device", "cuda"]
    assert symptom in famc(*fit, env=emulated(compiler=f"{COMPILER} -include '{header}'"), status=1).stderr


def stack_frames(cubin):
    """Each kernel's bytes of stack, which is where registers spill to, from the section .nv.info."""
    start, count, names = struct.unpack_from("<Q12xHH", cubin, 0x28)
    sections = [struct.unpack_from("<I20xQQ", cubin, start + 64 * i) for i in range(count)]
    for name, at, size in sections:
        if not cubin.startswith(b".nv.info\0", sections[names][1] + name):
            continue
        end = at + size
        while at < end:
            form, attribute, length = struct.unpack_from("<BBH", cubin, at)
            if attribute == 0x11:
                yield struct.unpack_from("<I", cubin, at + 8)[0]
            at += 4 + (length if form == 4 else 0)


@pytest.mark.parametrize(
    ("case", "capability"),
    [
        *((name, 90) for name in {case.model: name for name, case in CASES.items()}.values()),
        ("counts", 80),
        ("network", 80),
    ],
)
def test_nvrtc_compiles_every_model_without_spills(famc, case, capability):
    fit = ["fit", *CASES[case].arguments(famc.folder), "--steps", 1, "--out", "fit", "--device", "cuda"]
    done = famc(*fit, "--threads", 2, env=environment(DRIVER, folder=famc.folder, capability=capability))
    assert "Running on the GPU" in done.stderr
    frames = [size for path in famc.folder.glob("*.cubin") for size in stack_frames(path.read_bytes())]
    assert len(frames) > 3
    assert max(frames) == 0


@pytest.fixture
def small(famc):
    return ["fit", *CASES["one_sample"].arguments(famc.folder), "--out", "fit"]


def test_cuda_without_a_driver_says_what_was_tried(famc, small):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this machine has NVIDIA's driver")
    message = famc(*small, "--device", "cuda", status=2).stderr
    assert "--device cuda: NVIDIA's driver could not be loaded" in message
    assert "libcuda.so.1" in message
    assert not (famc.folder / "fit").exists()


@pytest.mark.parametrize("function", ["cuInit", "cuModuleLoadData", "cuMemAlloc", "cuStreamSynchronize"])
def test_gpu_that_cannot_start_is_refused_by_name(famc, emulated, small, function):
    message = famc(*small, "--device", "cuda", env=emulated(fail=function), status=2).stderr
    assert re.search(f"--device cuda: {function} failed: refused by the emulator", message)


@pytest.mark.parametrize("function", ["cuFuncSetAttribute", "cuStreamEndCapture", "cuGraphLaunch"])
def test_later_failure_is_reported_by_name(famc, emulated, small, function):
    done = famc(*small, *GRADIENTS, "--device", "cuda", env=emulated(fail=function), status=1)
    assert f"{function} failed" in done.stderr


def test_memory_is_checked_before_it_is_allocated(famc, emulated, small):
    message = famc(*small, "--device", "cuda", env=emulated(free=1000), status=2).stderr
    assert "on the GPU, and the emulator has" in message


def first_notice(famc, arguments, environment):
    """What a fit too long to wait for says of its device."""
    command = [*arguments, "--steps", 10**12, "--overwrite"]
    with famc.start(*command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            return next(line for line in process.stderr if line.startswith(("Running", "step")))
        finally:
            process.kill()


def test_auto_takes_the_gpu_only_for_a_large_fit_that_fits(famc, emulated, small):
    assert "Running on the GPU, the emulator" in first_notice(famc, small, emulated())
    for obstacle in ({"free": 1000}, {"fail": "cuInit"}, {"capability": 61}):
        assert "Running on the CPU, as the GPU cannot" in first_notice(famc, small, emulated(**obstacle))
    assert "Running" not in famc(*small, "--steps", 5, "--overwrite", env=emulated()).stderr
    assert summary(famc, "fit")["device"] == "cpu"


def test_ranks_are_dealt_out_to_the_gpus(famc, emulated, small):
    for rank, name in (("2", "the emulator"), ("3", "the second emulator")):
        settings = emulated(free=1000) | {"OMPI_COMM_WORLD_LOCAL_RANK": rank}
        assert f"and {name} has" in famc(*small, "--device", "cuda", env=settings, status=2).stderr


def test_a_large_step_has_tasks_for_many_cores_and_for_a_gpu(famc):
    large = Case("binary", lambda: workloads.binary(2000, 1900, 0)).arguments(famc.folder)
    schedule = famc.table("explain", *large, "--emit", "schedule")
    for target, least in (("cpu", 64), ("cuda", 264)):
        kernels = schedule.loc[target]
        assert kernels["cost"][kernels["tasks"] >= least].sum() > 0.9 * kernels["cost"].sum()


def test_fit_resumes_on_the_other_device(famc, emulated, small):
    famc(*small, *GRADIENTS, "--device", "cuda", env=emulated())
    longer = ["--steps", 6, *GRADIENTS[2:], "--device", "cpu"]
    assert "Resuming from step 2" in famc(*small, *longer, "--resume").stderr
    famc(*small[:-1], "unbroken", *longer)
    assert summary(famc, "fit")["elbo"] == pytest.approx(summary(famc, "unbroken")["elbo"], rel=1e-5)


def test_explain_prints_cuda_without_a_gpu(famc, small):
    assert "__global__" in famc("explain", *small[1:-2], "--emit", "cuda").stdout


@pytest.mark.parametrize("case", ["counts", "grouped"])
def test_minibatches_match_the_cpu(famc, emulated, case):
    compare(famc, emulated, case, (*GRADIENTS, "--batch", "40"))


def test_data_larger_than_the_gpu_pass_through_it_in_blocks(famc, emulated):
    compare(famc, emulated, "many_tiles", GRADIENTS, free=1_500_000)
    assert 0 < summary(famc, "forwards")["block"] < 20_000
