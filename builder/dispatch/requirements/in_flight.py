"""The requirements that a run's jobs are building now, so that jobs side by side build each only once."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from builder.pipeline.events import JobResult
from builder.waiting import POLL_SECONDS


class Work(NamedTuple):
    name: str
    version: str
    image: str
    tag: str
    """The Python that the wheel is for, or `any` if one wheel may support several."""


class InFlight:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._building: set[Work] = set()
        self._waits: list[tuple[Collection[str], str]] = []
        """For each job that waits: the packages that are held up meanwhile, and the one that it waits for."""
        self._failures: dict[tuple[Work, str], JobResult] = {}

    @contextmanager
    def claimed(self, work: Work, chain: Collection[str], check_stop: Callable[[], None]) -> Iterator[bool]:
        """Yields True if the caller is to build it. Else another job was at it, and has now ended.

        `chain` holds the packages that cannot go on without it. `check_stop` raises to end the wait.
        """
        with self._changed:
            is_taken = work in self._building
            # Waiting would never end in a cycle of requirements. The caller's own build then reports it.
            must_wait = is_taken and not self._waits_for_any(work.name, chain)
            if must_wait:
                self._wait_for(work, chain, check_stop)
            else:
                self._building.add(work)
        try:
            yield not must_wait
        finally:
            if not is_taken:
                with self._changed:
                    self._building.discard(work)
                    self._changed.notify_all()

    def note_failure(self, work: Work, result: JobResult) -> None:
        for python in result.pythons:
            self._failures[work, python] = result

    def failure_of(self, work: Work, python: str) -> JobResult | None:
        """A build that has failed in this run is not repeated for the next job that needs it."""
        return self._failures.get((work, python))

    def _wait_for(self, work: Work, chain: Collection[str], check_stop: Callable[[], None]) -> None:
        self._waits.append((chain, work.name))
        try:
            while work in self._building:
                check_stop()
                self._changed.wait(POLL_SECONDS)
        finally:
            self._waits.remove((chain, work.name))

    def _waits_for_any(self, name: str, others: Collection[str]) -> bool:
        """Whether the build of `name` waits for one of `others`, directly or through further builds."""
        reached, pending = {name}, [name]
        while pending:
            current = pending.pop()
            for held_up, awaited in self._waits:
                if current in held_up and awaited not in reached:
                    reached.add(awaited)
                    pending.append(awaited)
        return not reached.isdisjoint(others)
