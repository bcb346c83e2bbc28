"""How ./dev finds or fetches a package manager. The release page is a mock on loopback."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# Records its arguments, and makes the folder by which an environment is recognised.
MANAGER = """#!/bin/sh
echo "${0##*/} $*" >> calls
[ ! -e offline ] || exit 1
mkdir -p .dev/env/conda-meta
"""


class Machine:
    """A checkout on a machine with the usual tools and no package manager."""

    def __init__(self, folder, url):
        self.checkout, self.tools, self.url = folder / "a checkout", folder / "bin", url
        self.checkout.mkdir()
        self.tools.mkdir()
        for name in ("dev", "environment.yml"):
            shutil.copy(ROOT / name, self.checkout)
        for name in (
            "bash",
            "chmod",
            "cmp",
            "cp",
            "curl",
            "dirname",
            "mkdir",
            "mv",
            "nproc",
            "rm",
            "sha256sum",
            "uname",
        ):
            if not shutil.which(name):
                pytest.skip(f"{name} is not installed")
            (self.tools / name).symlink_to(shutil.which(name))

    def install(self, name):
        (self.tools / name).write_text(MANAGER)
        (self.tools / name).chmod(0o755)

    def setup(self, **variables):
        environment = {"PATH": str(self.tools), "FAMC_MICROMAMBA_URL": self.url} | variables
        return subprocess.run(
            [self.checkout / "dev", "setup"], env=environment, capture_output=True, text=True
        )

    def calls(self):
        log = self.checkout / "calls"
        return [line.split(" --")[0] for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "release"
    folder.mkdir()
    (folder / "micromamba-linux-64").write_text(MANAGER)
    (folder / "micromamba-linux-64.sha256").write_text(hashlib.sha256(MANAGER.encode()).hexdigest() + "\n")
    return folder


@pytest.fixture
def machine(tmp_path, release):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Machine(tmp_path, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_micromamba_is_fetched_once_and_the_environment_follows_its_file(machine, release):
    assert machine.setup().returncode == 0
    assert machine.setup().returncode == 0
    assert machine.calls() == ["micromamba env create"]

    shutil.rmtree(release)
    with (machine.checkout / "environment.yml").open("a") as file:
        file.write("  - zstd\n")
    assert machine.setup().returncode == 0
    assert machine.calls() == ["micromamba env create", "micromamba install"]


def test_a_download_that_fails_its_checksum_is_deleted_and_never_run(machine, release):
    (release / "micromamba-linux-64").write_text(MANAGER + "# altered\n")
    done = machine.setup()
    assert done.returncode == 1
    assert "does not match its published checksum" in done.stderr
    assert machine.calls() == []
    assert list((machine.checkout / ".dev").iterdir()) == []


def test_nothing_is_run_without_a_published_checksum(machine, release):
    (release / "micromamba-linux-64.sha256").unlink()
    assert "could not fetch" in machine.setup().stderr
    assert machine.calls() == []


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_an_installed_manager_is_used(machine, name):
    machine.install(name)
    assert machine.setup().returncode == 0
    assert machine.calls() == [f"{name} env create"]
    assert not (machine.checkout / ".dev/micromamba").exists()


def test_a_failed_installation_is_tried_again(machine):
    machine.install("conda")
    (machine.checkout / "offline").touch()
    assert machine.setup().returncode == 1
    (machine.checkout / "offline").unlink()
    assert machine.setup().returncode == 0
    assert len(machine.calls()) == 2


def test_a_given_environment_is_left_as_it_is(machine, tmp_path):
    machine.install("conda")
    assert machine.setup(FAMC_ENV=str(tmp_path)).returncode == 0
    assert machine.calls() == []
