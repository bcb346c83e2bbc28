"""What pip calls to build famc from its source (PEP 517)."""

import os
import subprocess
from pathlib import Path


class UnsupportedOperation(Exception):  # noqa: N818, since the PEP names it
    pass


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip isolates a build through PYTHONPATH, which would hide the toolchain's own packages from its Python.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["bash", "dev", "wheel"], env=environment, check=True)
    (wheel,) = Path("build/wheel").glob("*.whl")
    Path(wheel_directory, wheel.name).write_bytes(wheel.read_bytes())
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("famc's source is distributed as its repository")
