"""Counts the threads that `n_jobs` stands for, by scikit-learn's habits."""

import multiprocessing
import os
import traceback
from functools import cache

import joblib
from threadpoolctl import LibController, ThreadpoolController


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads: None follows every limit, and -1 is every core.

    In a worker of joblib or Dask, "every core" is that worker's share.
    """
    if n_jobs is None:
        return _limit()
    if n_jobs > 0:
        return n_jobs
    # A local Dask cluster sets OMP_NUM_THREADS=1 in the process that starts it, too.
    is_worker = multiprocessing.parent_process() is not None or _is_joblib_worker()
    return max(1, (_limit() if is_worker else machine_cores()) + 1 + n_jobs)


@cache
def machine_cores() -> int:
    """Return the number of cores that the process's affinity and container allow."""
    return joblib.cpu_count()


def _limit() -> int:
    if "OMP_NUM_THREADS" not in os.environ and (_is_joblib_worker() or _is_dask_task()):
        return 1  # nobody has said what this worker's share is
    # OpenMP's own count reflects both OMP_NUM_THREADS and threadpoolctl's limits.
    limits = [library.num_threads for library in _openmp_libraries()]
    if (setting := os.environ.get("NUMBA_NUM_THREADS", "")).isdecimal():
        limits.append(int(setting))
    return max(1, min([machine_cores(), *limits]))


@cache
def _openmp_libraries() -> list[LibController]:
    import sklearn  # noqa: F401  (it loads the OpenMP library whose limit we share)

    return ThreadpoolController().select(user_api="openmp").lib_controllers


def _is_joblib_worker() -> bool:
    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)


def _is_dask_task() -> bool:
    """Tell whether Dask's process scheduler is the caller. It leaves no other sign."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return multiprocessing.parent_process() is not None and "dask.local" in modules
