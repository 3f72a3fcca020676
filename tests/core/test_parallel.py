import threading

import pytest

from skmini._core.parallel import Executor


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("n_items", [0, 1, 7, 8, 100])
def test_chunks_cover_the_range_in_order(n_items, n_jobs):
    chunks = Executor(n_jobs).map(lambda start, stop, _: range(start, stop), n_items, 7)
    assert [item for chunk in chunks for item in chunk] == list(range(n_items))


def test_chunks_run_at_once_with_different_thread_numbers():
    meeting = threading.Barrier(3, timeout=30)

    def work(start, stop, thread):
        meeting.wait()
        return thread

    assert sorted(Executor(3).map(work, 3, 1)) == [0, 1, 2]


def test_a_helper_threads_error_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=30)

    def work(start, stop, thread):
        meeting.wait()
        return 1 / (1 - thread)

    with pytest.raises(ZeroDivisionError):
        Executor(2).map(work, 2, 1)


def test_teams_may_nest():
    def outer(start, stop, thread):
        return sum(Executor(40).map(lambda start, stop, _: stop - start, 50, 1))

    assert Executor(40).map(outer, 40, 1) == [50] * 40


@pytest.mark.parametrize("verbose", [False, True])
def test_only_a_verbose_team_shows_progress(verbose, capsys):
    Executor(2, verbose).map(lambda *_: None, 10, 3, "searching")
    assert ("searching: 100%" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("cost", [0, 1, 1e3, 1e6, 1e9])
@pytest.mark.parametrize("n_items", [0, 1, 31, 1000, 10**7])
def test_chunks_are_short_and_keep_every_thread_busy(n_items, cost, batch):
    size = Executor(4).chunk_size(n_items, cost, most=5000, batch=batch)
    assert 1 <= size <= 5000 and (size == 1 or size * cost <= 3e8)
    assert size < batch or size % batch == 0
    assert n_items * cost < 1e8 or n_items < 4 or -(-n_items // size) >= 4
