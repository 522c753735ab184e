"""Jobs side by side that need the same requirement."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.dispatch.requirements.in_flight import InFlight, Work

A, B = (Work(name, "1", "image", "any") for name in "ab")


def go_on():
    pass


def claim(table, work, chain, check_stop=go_on):
    with table.claimed(work, chain, check_stop) as is_ours:
        return is_ours


def test_the_second_job_waits_for_the_first_and_does_not_build():
    table, is_waiting = InFlight(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with table.claimed(A, ["app"], go_on) as is_ours:
            second = pool.submit(claim, table, A, ["app"], is_waiting.set)
            assert is_ours and is_waiting.wait(10) and not second.done()
            assert claim(table, A._replace(tag="cp314t"), ["app"])
        assert second.result(10) is False
    assert claim(table, A, ["app"])


def test_a_stopped_job_stops_waiting():
    def stop():
        raise TimeoutError

    table = InFlight()
    with table.claimed(A, ["app"], go_on), pytest.raises(TimeoutError):
        claim(table, A, ["app"], stop)


def test_two_requirements_that_need_each_other_do_not_wait_for_ever():
    table, is_waiting = InFlight(), threading.Event()
    with ThreadPoolExecutor(1) as pool, table.claimed(B, ["app"], go_on), table.claimed(A, ["app"], go_on):
        pool.submit(claim, table, B, ["app", "a"], is_waiting.set)
        assert is_waiting.wait(10)
        assert claim(table, A, ["app", "b"], lambda: pytest.fail("it waited"))
