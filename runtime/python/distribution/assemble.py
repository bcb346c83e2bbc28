"""Packs what CMake built, and the libraries that it needs, as build/wheel/famc-*.whl. `./dev wheel` runs it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from pyproject_metadata import StandardMetadata

COMMAND = Path("build/runtime/python/famc_portable")
MODULE = Path("build/python/famc/_core.abi3.so")
DESTINATION = Path("build/wheel")
# The conda packages whose code is in the binaries themselves, where ldd cannot see it.
LINKED_IN = [
    "antlr-cpp-runtime",
    "cli11",
    "eigen",
    "fast_float",
    "highfive",
    "libstdcxx",
    "llvmdev",
    "nanobind",
    "nlohmann_json",
    "tomlplusplus",
]


def copy_files(tree: Path) -> None:
    shutil.copytree("runtime/python/famc", tree / "famc", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy("runtime/python/distribution/famc_command.py", tree)
    shutil.copy(MODULE, tree / "famc")
    (tree / "famc/bin").mkdir()
    shutil.copy(COMMAND, tree / "famc/bin/famc")


def packed_licences(package: dict[str, Any]) -> Path:
    """conda leaves these in its cache, and does not install them."""
    unpacked = Path(package["extracted_package_dir"])
    if not unpacked.is_dir():
        sys.exit(f"{unpacked} is gone, and with it a licence: remove {sys.prefix} and make it again")
    return unpacked / "info/licenses"


def copy_licences(folder: Path) -> None:
    prefix = Path(sys.prefix).resolve()
    records = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
    packages = {record["name"]: record for record in records}
    owners = {prefix / file: record["name"] for record in records for file in record["files"]}
    loaded = re.findall(r"=> (.*) \(0x", subprocess.check_output(["ldd", COMMAND, MODULE], text=True))
    libraries = [Path(path).resolve() for path in loaded]
    for name in {*LINKED_IN, *(owners[path] for path in libraries if path.is_relative_to(prefix))}:
        package = packages[name]
        own = folder / name
        if "GCC-exception" in package["license"]:
            # GCC's packages hold the exception alone, and not the GPL that it amends.
            own.mkdir(parents=True)
            shutil.copy(prefix / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION", own)
            shutil.copy(packed_licences(packages["binutils_impl_linux-64"]) / "COPYING3", own)
        else:
            shutil.copytree(packed_licences(package), own)


def write_metadata(tree: Path) -> None:
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    version = subprocess.check_output([COMMAND, "--version"], text=True).split()[1]
    settings["project"] |= {"version": version, "dynamic": []}
    project = StandardMetadata.from_pyproject(settings)
    folder = tree / f"{project.name}-{version}.dist-info"
    folder.mkdir()
    copy_licences(folder / "licenses")
    (folder / "METADATA").write_bytes(bytes(project.as_rfc822()))
    scripts = "".join(f"{name} = {target}\n" for name, target in project.scripts.items())
    (folder / "entry_points.txt").write_text("[console_scripts]\n" + scripts)
    (folder / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: famc\nRoot-Is-Purelib: false\nTag: cp312-abi3-linux_x86_64\n"
    )


def main() -> None:
    shutil.rmtree(DESTINATION, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        copy_files(tree)
        write_metadata(tree)
        subprocess.check_output([sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", scratch])
        # Each library is copied in under a name of its own, so that no other package's copy can stand in for it.
        (bare,) = Path(scratch).glob("*.whl")
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", str(DESTINATION), str(bare)]
        # The C library's start-up code is marked as needing x86-64-v2, as NumPy itself does.
        subprocess.run([*repair, "--disable-isa-ext-check"], check=True)
    (wheel,) = DESTINATION.glob("*.whl")
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
