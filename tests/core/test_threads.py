import threading

import joblib
import pytest

from skmini._core import parallel as threads
from skmini._core.parallel import Team


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_machine_cores", lambda: 8)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("n_items", [0, 1, 7, 8, 100])
def test_chunks_cover_the_range_in_order(n_items, n_jobs):
    chunks = Team(n_jobs).map(lambda start, stop, _: range(start, stop), n_items, 7)
    assert [item for chunk in chunks for item in chunk] == list(range(n_items))


def test_chunks_run_at_once_with_different_thread_numbers():
    meeting = threading.Barrier(3, timeout=30)

    def work(start, stop, thread):
        meeting.wait()
        return thread

    assert sorted(Team(3).map(work, 3, 1)) == [0, 1, 2]


def test_a_helper_threads_error_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=30)

    def work(start, stop, thread):
        meeting.wait()
        return 1 / (1 - thread)

    with pytest.raises(ZeroDivisionError):
        Team(2).map(work, 2, 1)


def test_teams_may_nest():
    def outer(start, stop, thread):
        return sum(Team(40).map(lambda start, stop, _: stop - start, 50, 1))

    assert Team(40).map(outer, 40, 1) == [50] * 40


@pytest.mark.parametrize("verbose", [False, True])
def test_only_a_verbose_team_shows_progress(verbose, capsys):
    Team(2, verbose).map(lambda *_: None, 10, 3, "searching")
    assert ("searching: 100%" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize(("n_jobs", "size"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_team_size(eight_cores, n_jobs, size):
    assert Team(n_jobs).size == size


def test_the_environment_limits_the_default(eight_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert Team().size == 3


def default_size():
    return Team().size


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_get_one_thread_each(eight_cores, backend):
    parallel = joblib.Parallel(n_jobs=max(2, joblib.cpu_count()), backend=backend)
    assert parallel(joblib.delayed(default_size)() for _ in range(2)) == [1, 1]
