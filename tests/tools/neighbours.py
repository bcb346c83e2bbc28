"""Imports the modules named, famc among them, in that order, and has each of them work before and after famc.

Prints a hash of famc's factors.
"""

import hashlib
import importlib
import sys

import numpy as np

POINTS = np.random.default_rng(0).normal(size=(600, 2)) + np.repeat([[0], [20]], 300, axis=0)


def use_famc(famc):
    data = famc.simulate(
        "mofa", size={"sample": 200, "rna.feature": 100}, set={"factor": 2}, verbose=False
    ).data
    famc.fit("mofa", data, steps=50, threads=2, out="fit", overwrite=True, verbose=False)
    print(hashlib.sha256(famc.load("fit", verbose=False).mean("z").to_numpy().tobytes()).hexdigest())


def use_h5py(h5py):
    with h5py.File("points.h5", "w") as file:
        file.create_dataset("points", data=POINTS, compression="lzf")
    with h5py.File("points.h5") as file:
        assert (file["points"][:] == POINTS).all()


def use_numba(numba):
    def total(values):
        result = 0.0
        for at in numba.prange(len(values)):
            result += values[at]
        return result

    assert np.isclose(numba.njit(total, parallel=True)(POINTS.ravel()), POINTS.sum())


def use_sklearn(_):
    from sklearn.cluster import KMeans

    assert KMeans(2, random_state=0).fit_predict(POINTS).sum() == 300


def use_jax(jax):
    assert np.allclose(jax.jit(jax.grad(lambda x: (x**2).sum()))(POINTS), 2 * POINTS)


def use_torch(torch):
    points = torch.tensor(POINTS)
    assert np.isclose((points @ points.T).tanh().sum().item(), np.tanh(POINTS @ POINTS.T).sum())


modules = [importlib.import_module(name) for name in sys.argv[1:]]
for module in modules * 2:
    globals()[f"use_{module.__name__}"](module)
    # famc flushes tiny numbers to zero while it works, which must not outlast its calls.
    assert np.float32(1e-40) * np.float32(2) > 0
