"""Finding versions that go together, in pip's order of preference.

A dead end is traced to the picks that caused it. The search goes back to the latest of those, and never
tries them together again. resolvelib takes quadratic time, and can miss a solution behind a nested conflict.
"""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

from builder.errors import FailedError
from builder.sources.http import CONNECTIONS
from builder.sources.index.candidates import Candidate
from builder.sources.index.explanations import Explainer
from builder.sources.index.needs import Key, Need
from builder.sources.index.provider import Provider, Urgency
from builder.sources.index.selection import Asking, Pick, VersionSelection
from builder.waiting import tell_of_wait

_SECONDS_BETWEEN_LINES = 5
_SETBACKS_BEFORE_YIELDING = 5
"""As in uv. Old versions of the others would otherwise be tried against each version of one early pick."""


class Solution(NamedTuple):
    selection: VersionSelection
    rejected: dict[Candidate, Sequence[Need]]
    """The needs that ruled each candidate out."""


@dataclass(frozen=True)
class _Conflict:
    picks: frozenset[Pick]
    """No solution has all of these. If there are none, there is no solution."""
    causes: Sequence[Need]
    further_causes: Sequence[Need] = ()
    """Where all candidates of a package failed, `causes` are the best one's, and these the others'."""


class _Postponement(NamedTuple):
    """An earlier pick is to be made again later, when more is known of what is asked of it."""

    pick: Pick


def solve(provider: Provider, roots: Sequence[Need]) -> Solution:
    readers = ThreadPoolExecutor(CONNECTIONS)
    try:
        return _Search(provider, roots, readers).run()
    finally:
        readers.shutdown(cancel_futures=True)


class _Search:
    def __init__(self, provider: Provider, roots: Sequence[Need], readers: Executor) -> None:
        self._provider, self._readers = provider, readers
        self._selection = VersionSelection(roots)
        self._waiting: list[tuple[int, Urgency, Key]] = []
        self._reading: dict[str, Future[None]] = {}
        self._learnt: dict[Pick, list[_Conflict]] = defaultdict(list)
        self._rejected: dict[Candidate, Sequence[Need]] = {}
        self._dead_ends: set[Key] = set()
        self._postponed: dict[Key, int] = {}
        self._has_given_way: set[tuple[Key, Key]] = set()
        self._times_blamed: Counter[Key] = Counter()
        self._setbacks = 0
        self._told_at = time.monotonic()
        self._wait_for(roots)

    def run(self) -> Solution:
        while self._waiting:
            key = heapq.heappop(self._waiting)[-1]
            if key in self._selection.picks:
                continue
            match self._pick(key):
                case _Conflict() as conflict:
                    self._back_out(key, conflict)
                case _Postponement(pick):
                    self._postpone(pick.key)
                    self._take_back(pick)
            self._tell_of_progress()
        return Solution(self._selection, self._rejected)

    def _pick(self, key: Key) -> _Conflict | _Postponement | None:
        """Adds the best candidate that fits to the selection, or tells why it has not."""
        wait([self._reading[key[0]]])  # its error, if any, comes again below
        conflicts = []
        for candidate in self._candidates(key, self._selection.bearing_on(key)):
            pick = Pick(candidate, key[1])
            outcome = self._known_conflict(pick) or self._try(pick)
            if not isinstance(outcome, _Conflict):
                return outcome
            self._rejected[candidate] = outcome.causes
            conflicts.append(outcome)
        narrowed = self._blame_for_choice(key)
        if not conflicts:
            return narrowed
        blamed = {pick for each in conflicts for pick in each.picks if pick.key != key}
        further = [need for each in conflicts[1:] for need in each.causes]
        return _Conflict(narrowed.picks | blamed, conflicts[0].causes, further)

    def _known_conflict(self, pick: Pick) -> _Conflict | None:
        learnt = self._learnt.get(pick, ())
        return next((each for each in learnt if self._selection.holds(each.picks - {pick})), None)

    def _try(self, pick: Pick) -> _Conflict | _Postponement | None:
        needs = self._provider.needs_of(pick)
        self._selection.add(pick, needs)
        for need in needs:
            if obstacle := self._obstacle_to(need, pick):
                self._selection.take_back(pick)
                self._count_setback()
                return obstacle
        self._wait_for(needs)
        return None

    def _obstacle_to(self, need: Need, asker: Pick) -> _Conflict | _Postponement | None:
        """A package without a pick is looked at only once it has been a dead end: it may not be read yet."""
        picked = self._selection.picks.get(need.key)
        if picked and self._provider.is_satisfied_by(need, picked.candidate):
            return None
        if not picked and need.key not in self._dead_ends:
            return None
        if not any(self._candidates(need.key, self._selection.bearing_on(need.key))):
            return self._blame_for_choice(need.key)
        if not picked:
            return None
        if picked != asker and (need.key, asker.key) not in self._has_given_way:
            self._has_given_way.add((need.key, asker.key))
            return _Postponement(picked)
        return _Conflict(frozenset({asker, picked}), self._selection.needs_on(need.key))

    def _blame_for_choice(self, key: Key) -> _Conflict:
        """The fewest and earliest picks that need the package, and leave it just these candidates."""
        earliest: dict[Hashable, Asking] = {}
        for each in self._selection.bearing_on(key):
            earliest.setdefault((each.need.key, each.need.specifier, each.need.url), each)
        kept = list(earliest.values())
        choice = set(self._candidates(key, kept))
        for asking in [each for each in reversed(kept) if each.by]:
            others = [each for each in kept if each is not asking]
            is_needed = any(each.need.key == key for each in others)
            if is_needed and choice.issuperset(self._candidates(key, others)):
                kept = others
        return _Conflict(frozenset(each.by for each in kept if each.by), [each.need for each in kept])

    def _candidates(self, key: Key, askings: Iterable[Asking]) -> Iterator[Candidate]:
        return self._provider.matching(key[0], [each.need for each in askings])

    def _back_out(self, dead_end: Key, conflict: _Conflict) -> None:
        if not conflict.picks:
            raise Explainer(self._provider).explain(conflict.causes, conflict.further_causes)
        self._count_setback()
        self._dead_ends.add(dead_end)
        for pick in conflict.picks:
            self._learnt[pick].append(conflict)
        culprit = self._selection.latest_of(conflict.picks)
        if dead_end not in self._selection.children[culprit.key]:
            self._times_blamed[culprit.key] += 1
            if self._times_blamed[culprit.key] == _SETBACKS_BEFORE_YIELDING:
                self._postpone(culprit.key)
        self._take_back(culprit)

    def _postpone(self, key: Key) -> None:
        self._postponed[key] = max(self._postponed.values(), default=0) + 1

    def _take_back(self, pick: Pick) -> None:
        selection = self._selection
        selection.take_back(pick)
        self._waiting = []
        for key in selection.asked.keys() - selection.picks.keys():
            self._wait_for(selection.needs_on(key))

    def _wait_for(self, needs: Iterable[Need]) -> None:
        for need in needs:
            if need.name not in self._reading:
                self._reading[need.name] = self._readers.submit(self._provider.read_ahead, need)
            if need.key not in self._selection.picks:
                delay = 0 if need.is_pin else self._postponed.get(need.key, 0)
                heapq.heappush(self._waiting, (delay, self._provider.urgency(need), need.key))

    def _count_setback(self) -> None:
        self._setbacks += 1
        if self._setbacks > (most := self._provider.rules.most_setbacks):
            raise FailedError(f"no solution found after {most} conflicts", "narrow the versions")

    def _tell_of_progress(self) -> None:
        if time.monotonic() - self._told_at > _SECONDS_BETWEEN_LINES:
            self._told_at = time.monotonic()
            known = sum(map(bool, self._selection.asked.values()))
            tell_of_wait(f"resolving: {len(self._selection.picks)} of {known} packages have a version")
