"""Thread counts follow scikit-learn's habits."""

import joblib
import pytest
import sklearn  # noqa: F401  (loads OpenMP)
from threadpoolctl import threadpool_limits

from skmini._core import cores
from skmini._core.cores import count_threads
from tests.processes import run_python

COUNT = "from skmini._core.cores import count_threads"
needs_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core is every limit")


@pytest.fixture(autouse=True)
def no_limits(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores, "machine_cores", lambda: 8)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize(("n_jobs", "size"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_n_jobs(eight_cores, n_jobs, size):
    assert count_threads(n_jobs) == size


def test_threadpoolctl_limits_the_default(eight_cores):
    with threadpool_limits(3):
        assert count_threads(None) == 3
    assert count_threads(None) == 8


@needs_two_cores
@pytest.mark.parametrize(
    "limit", [{"OMP_NUM_THREADS": 1}, {"OMP_NUM_THREADS": "1,1"}, {"NUMBA_NUM_THREADS": 1}]
)
def test_the_environment_limits_the_default(limit):
    printed = run_python(f"{COUNT}; print(count_threads(None), count_threads(-1))", **limit)
    assert printed.split() == ["1", str(joblib.cpu_count())]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_get_one_thread_each(eight_cores, backend):
    parallel = joblib.Parallel(n_jobs=max(2, joblib.cpu_count()), backend=backend)
    assert parallel(joblib.delayed(count_threads)(n_jobs) for n_jobs in (None, -1)) == [1, 1]


@needs_two_cores
def test_dask_workers_get_one_thread_and_their_client_keeps_every_core():
    printed = run_python(f"""
        {COUNT}; import sklearn, dask, distributed
        print(dask.delayed(count_threads)(None).compute(scheduler="processes"))
        with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
            print(client.submit(count_threads, None).result(), count_threads(-1))
        print(count_threads(None))
    """)
    assert printed.split() == ["1", "1", *[str(joblib.cpu_count())] * 2]
