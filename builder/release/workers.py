"""Going through a large catalogue on several cores."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

PACKAGES_PER_TASK = 200
_MOST_WORKERS = 4

Result = TypeVar("Result")


def for_each_package(work: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
    """`map`, in other processes where there is enough to pay for starting them."""
    if len(columns[0]) <= PACKAGES_PER_TASK:
        return list(map(work, *columns))
    from concurrent.futures import ProcessPoolExecutor

    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, initializer=_follow_parent) as pool:
        return list(pool.map(work, *columns, chunksize=PACKAGES_PER_TASK))


def _follow_parent() -> None:
    """Ctrl-C is left to the parent. Were that killed, a worker would wait for its next task for ever."""
    import multiprocessing

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_it, daemon=True).start()
