import time
from concurrent.futures import ThreadPoolExecutor

from skmini._core.locks import lazy_property
from tests.processes import run_python


def test_a_lazy_property_is_built_once():
    class Holder:
        @lazy_property
        def value(self):
            time.sleep(0.01)
            return object()

    holder = Holder()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: holder.value, range(8)))) == 1


def test_a_forked_child_does_not_wait_for_a_thread_of_its_parent():
    printed = run_python("""
        import os, signal, threading
        from skmini._core.locks import lazy_property

        parent, started, forked = os.getpid(), threading.Event(), threading.Event()

        class Holder:
            @lazy_property
            def value(self):
                if os.getpid() == parent:
                    started.set()
                    forked.wait()
                return 7

        holder = Holder()
        threading.Thread(target=lambda: holder.value).start()
        started.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(holder.value)
        forked.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert int(printed) == 7
