"""`./dev wheel`, installed in a virtual environment outside the checkout.

That environment borrows this one's Python packages, so the tests need no network. FAMC_VENV names one to
install in instead, such as one with PyPI's builds of h5py, numba, scikit-learn, JAX and PyTorch.
"""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.skipif(
    "FAMC" in os.environ, reason="FAMC names an executable that ./dev did not build"
)


@pytest.fixture(scope="module")
def wheel():
    done = subprocess.run([ROOT / "dev", "wheel"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = ROOT.glob("build/wheel/*.whl")
    return path


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    folder = Path(os.environ.get("FAMC_VENV") or tmp_path_factory.mktemp("venv"))
    if not (folder / "pyvenv.cfg").exists():
        subprocess.run(
            [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder], check=True
        )
    install = ["install", "--quiet", "--no-index", "--no-deps", "--force-reinstall", wheel]
    subprocess.run([folder / "bin/python", "-m", "pip", *install], check=True)
    return folder


@pytest.fixture
def run(venv, tmp_path):
    def run(program, *words, **variables):
        command, environment = [venv / "bin" / program, *words], {"PATH": "", "HOME": tmp_path} | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_wheel_is_small_and_brings_its_own_libraries(wheel, venv):
    assert wheel.stat().st_size < 60e6 and "abi3-manylinux" in wheel.name
    (package,) = venv.glob("lib/*/site-packages/famc")
    for binary in ("_core.abi3.so", "bin/famc"):
        lines = subprocess.check_output(["ldd", package / binary], text=True).splitlines()
        libraries = [line.split("=> ")[1] for line in lines if "=> " in line]
        assert any("famc.libs/libhdf5" in path for path in libraries)
        assert all(path.startswith((str(venv), "/lib", "/usr/lib")) for path in libraries), libraries


def test_it_carries_the_licences_of_what_is_in_it(wheel):
    archive = zipfile.Path(wheel)
    (licences,) = [one / "licenses" for one in archive.iterdir() if one.name.endswith(".dist-info")]
    for file, words in [
        ("llvmdev/llvm/LICENSE.TXT", "LLVM Exceptions"),
        ("eigen/COPYING.MPL2", "Mozilla Public License"),
        ("hdf5/LICENSE", "The HDF Group"),
        ("libgomp/COPYING3", "GNU GENERAL PUBLIC LICENSE"),
        ("libstdcxx/RUNTIME.LIBRARY.EXCEPTION", "GCC RUNTIME LIBRARY EXCEPTION"),
    ]:
        assert words in (licences / file).read_text(encoding="utf-8")

    records = [json.loads(path.read_bytes()) for path in Path(sys.prefix).glob("conda-meta/*.json")]
    files = {file for one in records if (licences / f"{one['name']}/").exists() for file in one["files"]}
    bundled = {re.sub(r"-[0-9a-f]{8}\.", ".", one.name) for one in (archive / "famc.libs").iterdir()}
    assert bundled and bundled <= {file.removeprefix("lib/") for file in files}


def test_its_command_and_its_package_fit_as_the_built_command_does(famc, run, venv, tmp_path):
    famc(
        "simulate",
        "mofa",
        "--set",
        "factor=2",
        "--size",
        "sample=30",
        "--size",
        "rna.feature=20",
        "--out",
        "sim",
    )
    fit = ["fit", "mofa", "--data", "rna=sim/rna.y.tsv", "--set", "factor=3", "--out"]
    famc(*fit, "built")
    run("famc", *fit, "command")
    run(
        "python",
        "-c",
        "import famc; famc.fit('mofa', {'rna': 'sim/rna.y.tsv'}, set={'factor': 3}, out='package')",
    )
    assert json.loads((tmp_path / "package/summary.json").read_text())["status"] == "converged"
    assert famc("export", "built", "z").stdout == run("famc", "export", "command", "z")
    assert famc("export", "built", "z").stdout == run("famc", "export", "package", "z")
    assert run("famc", "--version") == famc("--version").stdout

    # As under `| head`.
    command = [venv / "bin/famc", "predict", tmp_path / "command", "rna"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("others", [["h5py", "numba", "sklearn"], ["jax", "torch"]], ids="+".join)
def test_it_shares_a_process_in_either_order(run, others):
    script = "import importlib.util, sys; print(all(map(importlib.util.find_spec, sys.argv[1:])))"
    if run("python", "-c", script, *others).strip() != "True":
        pytest.skip(f"{' and '.join(others)} are not installed; see FAMC_VENV")
    orders = [["famc"], ["famc", *others], [*others, "famc"]]
    hashes = "".join(run("python", ROOT / "tests/tools/neighbours.py", *order) for order in orders).split()
    assert len(hashes) == 6 and len(set(hashes)) == 1
