"""The real data sets, read from the folders that two environment variables name."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Unavailable


@cache
def read(name: str) -> pd.DataFrame:
    """Read `name`.csv.gz from SKMINI_DATA, in its own row order. Callers must not change it."""
    path = Path(os.environ.get("SKMINI_DATA", "../shared/data"), f"{name}.csv.gz")
    if not path.exists():
        raise Unavailable(f"{path.name} was not found; set SKMINI_DATA to its folder")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def classification(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return a classification table's X and y, shuffled."""
    table = read(name).sample(frac=1, random_state=0, ignore_index=True)
    return table.drop(columns="class"), table["class"]


def ratings_split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training rows and the held-out fifth of a ratings table."""
    table = read(name)
    held_out = np.random.default_rng(0).random(len(table)) < 0.2
    return table[~held_out], table[held_out]


@cache
def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """Return 70,000 images of 784 bytes and their labels; the first 60,000 are for training."""
    folder = Path(os.environ.get("SKMINI_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not folder.exists():
        raise Unavailable("install Debian's dataset-fashion-mnist, or set SKMINI_FASHION_MNIST")

    def load(kind: str, header_size: int) -> np.ndarray:
        files = (folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        parts = [gzip.decompress(file.read_bytes())[header_size:] for file in files]
        return np.frombuffer(b"".join(parts), np.uint8).copy()

    return load("images-idx3", 16).reshape(-1, 784), load("labels-idx1", 8)
