import os
from functools import cache
from pathlib import Path

# SciPy reads this on import; without it scikit-learn skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"

import numba
import pytest


def pytest_configure():
    if numba.config.DISABLE_JIT:
        from tests.reference import simd

        simd.install()


def pytest_runtest_setup(item):
    if numba.config.DISABLE_JIT and item.get_closest_marker("compiled"):
        pytest.skip("needs compilation")


@pytest.fixture(scope="session")
def real_data():
    """A function from a data set's name to its table, in the folder that SKMINI_DATA names."""
    if not os.environ.get("SKMINI_DATA"):
        pytest.skip("SKMINI_DATA is not set")
    import pandas as pd

    @cache
    def read(name):
        path = Path(os.environ["SKMINI_DATA"], f"{name}.csv.gz")
        return pd.read_csv(path, keep_default_na=False, na_values=[""])

    return lambda name: read(name).copy()
