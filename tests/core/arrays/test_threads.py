import threading

import pytest
from scipy import linalg  # noqa: F401 - it loads the BLAS whose threads are counted

from geoselect_qgis.core import threads
from geoselect_qgis.core.errors import CancelledError
from geoselect_qgis.core.progress import SILENT, Progress
from geoselect_qgis.core.threads import in_threads, thread_count


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda most=0: 4)


def test_items_run_at_once_and_only_the_callers_thread_reports(four_cores):
    together = threading.Barrier(4, timeout=30)
    heard = []

    def work(item, progress):
        together.wait()
        progress.warn(f"item {item}")
        return in_threads(lambda inner, _: (item * inner, threading.get_ident()), [1, 10], progress)

    results = in_threads(work, range(4), Progress(lambda event: not heard.append((threading.get_ident(), event))))
    assert [[value for value, _ in result] for result in results] == [[0, 0], [1, 10], [2, 20], [3, 30]]
    assert [len({thread for _, thread in result}) for result in results] == [1] * 4  # inner work is not divided again
    assert {thread for thread, _ in heard} == {threading.get_ident()}
    assert sorted(text for _, (kind, text) in heard if kind == "warning") == [f"item {item}" for item in range(4)]


@pytest.mark.parametrize("ending", [CancelledError, ZeroDivisionError])
def test_cancel_or_an_error_stops_the_other_items(four_cores, ending):
    def work(item, progress):
        if item == 0 and ending is ZeroDivisionError:
            raise ending
        while True:
            progress.update(0)

    before = threading.active_count()
    with pytest.raises(ending):
        in_threads(work, range(50), Progress(lambda event: ending is not CancelledError))
    assert threading.active_count() == before


def test_blas_has_one_thread_meanwhile_and_its_own_number_afterwards(four_cores):
    threadpoolctl = pytest.importorskip("threadpoolctl")

    def counts(*_):
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, "blas"):
        assert in_threads(counts, range(2), SILENT) == [{1}, {1}]
        assert counts() == {2}


@pytest.mark.parametrize(("asked", "most"), [("1", 1), ("0", 1), ("", 16), ("4,2", 16), ("999", 16)])
def test_omp_num_threads_can_only_lower_the_count(asked, most, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert thread_count() == min(cores, most)
