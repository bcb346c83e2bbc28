"""Writes the data of `./dev demo`: three views of 150 samples, made from four sparse factors."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SAMPLES = [f"sample{index + 1}" for index in range(150)]


def view(
    rng: np.random.Generator, z: np.ndarray, prefix: str, features: int, strength: list[float]
) -> pd.DataFrame:
    """`strength` says how much each factor acts in this view."""
    shape = (features, len(strength))
    weights = rng.normal(size=shape) * (rng.random(shape) < 0.3) * strength
    values = z @ weights.T + rng.normal(size=(len(z), features))
    return pd.DataFrame(values, SAMPLES, [f"{prefix}{index + 1}" for index in range(features)])


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(len(SAMPLES), 4))
    rna = view(rng, z, "gene", 500, [1.5, 1, 0.8, 0]) + 8
    proteins = view(rng, z, "protein", 120, [1.2, 0, 0, 1.2])
    mutations = view(rng, z, "mutation", 40, [2.5, 2, 0, 0]) > 0.5

    folder.mkdir(parents=True, exist_ok=True)
    rna.round(3).to_csv(folder / "rna.csv")
    # As in real studies, one view lacks some samples and has gaps in the rest.
    proteins.mask(rng.random(proteins.shape) < 0.1).iloc[:130].round(3).to_csv(
        folder / "proteins.csv", na_rep="NA"
    )
    mutations.astype(int).to_csv(folder / "mutations.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
