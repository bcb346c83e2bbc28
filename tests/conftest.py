"""Fixtures for the tests that drive the executable. FAMC names it; the default is build/famc."""

import io
import os
import subprocess
import threading
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parent.parent


def mpirun(ranks):
    """What goes before a command to start it on ranks of this machine, which talk through shared memory."""
    transport = ["--mca", "pml", "ob1", "--mca", "btl", "self,sm", "--mca", "mpi_yield_when_idle", "1"]
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", *transport, "-n", str(ranks)]
    return launcher if ranks > 1 else []


class Famc:
    """Runs famc in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.executable = Path(os.environ.get("FAMC", ROOT / "build/famc")).resolve()

    def __call__(self, *arguments, status=0, ranks=1, **options):
        command = [*mpirun(ranks), self.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=900, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def start(self, *arguments, ranks=1, **options):
        """The process is killed when the test ends, or in five minutes, so that none waits for ever."""
        command = [*mpirun(ranks), self.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=self.folder, **options)
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        self.started.append((process, watchdog))
        return process

    def table(self, *arguments):
        return pd.read_csv(io.StringIO(self(*arguments).stdout), sep="\t", index_col=0)


@pytest.fixture
def famc(tmp_path):
    runner = Famc(tmp_path)
    yield runner
    for process, watchdog in runner.started:
        watchdog.cancel()
        process.kill()
        process.wait()


@pytest.fixture
def public_data():
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not at ../shared/data")
    return folder
