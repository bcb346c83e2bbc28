"""A fit in Python beside the command's: its bits, its CPU time and its peak memory.

The package's figures start once the AnnData is in memory, and include `import famc`. Both save their fit.
Run `./dev build famc famc_python` first.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np

BUILD = Path(__file__).resolve().parents[2] / "build"
STEPS = 100
CASES = {
    "dense float32": ("mofa", "rna"),
    "dense float64": ("mofa", "rna"),
    "CSR counts": ("glm_pca", "counts"),
}


def write(case: str) -> None:
    import anndata
    import scipy.sparse

    rng = np.random.default_rng(0)
    signal = rng.normal(size=(5000, 5)) @ rng.normal(size=(5, 2000))
    matrix: Any = signal + rng.normal(size=signal.shape)
    if case == "CSR counts":
        matrix = scipy.sparse.csr_matrix(rng.poisson(np.exp(signal / 3 - 2)))
    anndata.AnnData(matrix if case == "dense float64" else matrix.astype(np.float32)).write_h5ad("data.h5ad")


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def fit(case: str) -> None:
    import anndata

    model, name = CASES[case]
    adata = anndata.read_h5ad("data.h5ad")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    held, start = megabytes("VmRSS"), time.process_time()
    sys.path.insert(0, str(BUILD / "python"))
    import famc

    famc.fit(model, {name: adata}, set={"factor": 10}, steps=STEPS, threads=1, out="package", verbose=False)
    print(json.dumps([time.process_time() - start, megabytes("VmHWM") - held]))


def arrays(folder: Path) -> dict[str, bytes]:
    found = {}

    def keep(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind == "f":
            found[name] = node[()].tobytes()

    with h5py.File(folder / "fit.h5") as file:
        file["posterior"].visititems(keep)
    assert found
    return found


def measure(case: str, folder: Path) -> str:
    model, name = CASES[case]
    # In a process of its own, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, __file__, "write", case], cwd=folder, check=True)
    words = f"fit {model} --data {name}=data.h5ad --set factor=10 --steps {STEPS} --threads 1 --out command"
    process = subprocess.Popen([str(BUILD / "famc"), *words.split()], cwd=folder, stderr=subprocess.DEVNULL)
    usage = os.wait4(process.pid, 0)[2]
    seconds, peak = json.loads(subprocess.check_output([sys.executable, __file__, "fit", case], cwd=folder))
    is_same = arrays(folder / "command") == arrays(folder / "package")
    return (
        f"| {case}, `{model}` | {'same' if is_same else 'DIFFERENT'} "
        f"| {usage.ru_utime + usage.ru_stime:.1f} | {seconds:.1f} "
        f"| {usage.ru_maxrss * 1024 / 1e6:.0f} | {peak:.0f} |"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"write": write, "fit": fit}[sys.argv[1]](sys.argv[2])
    else:
        print("| Data | Bits | Command, s | Python, s | Command, MB | Python, MB |")
        for one in CASES:
            with tempfile.TemporaryDirectory() as scratch:
                print(measure(one, Path(scratch)), flush=True)
