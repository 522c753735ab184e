"""Finding versions that go together: in one pass where that is enough, and else by backtracking."""

import heapq
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

import resolvelib

from builder.errors import FailedError
from builder.sources.http import CONNECTIONS
from builder.sources.index.candidates import Candidate
from builder.sources.index.explanations import Explainer
from builder.sources.index.needs import Need
from builder.sources.index.provider import Key, Pick, Provider
from builder.waiting import tell_of_wait

MAX_ROUNDS = 20_000
_SECONDS_BETWEEN_LINES = 5


@dataclass
class Solution:
    picks: dict[Key, Pick] = field(default_factory=dict)
    needs: dict[Key, list[Need]] = field(default_factory=lambda: defaultdict(list))
    children: dict[Key | None, set[Key]] = field(default_factory=lambda: defaultdict(set))
    """What each pick needs. None stands for the request."""
    rejected: dict[Candidate, list[Need]] = field(default_factory=dict)
    """The needs that ruled each candidate out."""


@dataclass
class _Progress:
    told_at: float = field(default_factory=time.monotonic)

    def tell(self, chosen: int, known: int) -> None:
        if time.monotonic() - self.told_at > _SECONDS_BETWEEN_LINES:
            self.told_at = time.monotonic()
            tell_of_wait(f"resolving: {chosen} of {known} packages have a version")


def solve(provider: Provider, roots: Sequence[Need]) -> Solution:
    """By the quickest way that finds a solution. The slowest explains why there is none."""
    return (
        in_one_pass(provider, roots) or around_the_pins(provider, roots) or by_backtracking(provider, roots)
    )


def in_one_pass(provider: Provider, roots: Sequence[Need], *, only_pins: bool = False) -> Solution | None:
    """What `by_backtracking` finds if it never has to go back, in linear time. None at the first conflict."""
    solution, progress = Solution(), _Progress()
    waiting: list[tuple[Any, Key]] = []
    reading: dict[str, Future[None]] = {}
    pool = ThreadPoolExecutor(CONNECTIONS)

    def add(need: Need, parent: Key | None) -> bool:
        key = provider.identify(need)
        solution.needs[key].append(need)
        solution.children[parent].add(key)
        if key in solution.picks:
            return provider.is_satisfied_by(need, solution.picks[key])
        if need.name not in reading:
            reading[need.name] = pool.submit(provider.read_ahead, need)
        heapq.heappush(waiting, (provider.urgency(key, [need]), key))
        return True

    try:
        for need in roots:
            add(need, None)
        while waiting:
            if (key := heapq.heappop(waiting)[1]) in solution.picks:
                continue
            if only_pins and not any(need.is_pin for need in solution.needs[key]):
                continue
            wait([reading[key[0]]])  # its error, if any, comes again below
            needs = [*solution.needs[key], *(solution.needs.get((key[0], ""), ()) if key[1] else ())]
            candidate = next(provider.matching(key[0], needs), None)
            if candidate is None:
                return None
            solution.picks[key] = Pick(candidate, key[1])
            if not all(add(need, key) for need in provider.get_dependencies(solution.picks[key])):
                return None
            progress.tell(len(solution.picks), len(solution.needs))
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    finally:
        pool.shutdown()  # after a conflict, backtracking has use for all that is being read
    return solution


def around_the_pins(provider: Provider, roots: Sequence[Need]) -> Solution | None:
    """Backtracks only among the packages that are not pinned. A large application pins most of its own."""
    pinned = in_one_pass(provider, roots, only_pins=True)
    if pinned is None or not pinned.picks:
        return None
    still_open = [need for key, needs in pinned.needs.items() if key not in pinned.picks for need in needs]
    try:
        rest = by_backtracking(provider.given(pinned.picks), still_open)
    except FailedError:
        return None
    for key in rest.picks:
        if key in pinned.picks:
            pinned.needs[key] += rest.needs[key]
        else:
            pinned.needs[key], pinned.children[key] = rest.needs[key], rest.children[key]
    return replace(pinned, picks=pinned.picks | rest.picks, rejected=rest.rejected)


@dataclass
class _Reporter(resolvelib.BaseReporter[Need, Pick, Key]):
    most_setbacks: int | None
    setbacks: int = 0
    rejected: dict[Candidate, list[Need]] = field(default_factory=dict)
    progress: _Progress = field(default_factory=_Progress)

    def ending_round(self, index: int, state: Any) -> None:
        self.progress.tell(len(state.mapping), len(state.criteria))

    def rejecting_candidate(self, criterion: Any, candidate: Pick) -> None:
        self.rejected.setdefault(candidate.candidate, list(criterion.iter_requirement()))
        self._count_setback()

    def resolving_conflicts(self, causes: Any) -> None:
        for cause in causes:
            if cause.parent:
                self.rejected.setdefault(cause.parent.candidate, [each.requirement for each in causes])
        self._count_setback()

    def _count_setback(self) -> None:
        self.setbacks += 1
        if self.most_setbacks is not None and self.setbacks > self.most_setbacks:
            raise FailedError(f"no solution found after {self.most_setbacks} conflicts")


def by_backtracking(provider: Provider, roots: Sequence[Need]) -> Solution:
    """Each round looks at every package, so the time grows with the square of their number."""
    reporter = _Reporter(provider.rules.most_setbacks)
    try:
        result = resolvelib.Resolver(provider, reporter).resolve(roots, MAX_ROUNDS)
    except resolvelib.ResolutionImpossible as error:
        raise Explainer(provider).explain([cause.requirement for cause in error.causes]) from None
    except resolvelib.ResolutionTooDeep:
        raise FailedError(f"no solution found in {MAX_ROUNDS} rounds", "narrow the versions") from None
    needs = {key: list(result.criteria[key].iter_requirement()) for key in result.mapping}
    children = {key: {child for child in result.graph.iter_children(key) if child} for key in result.graph}
    return Solution(dict(result.mapping), needs, defaultdict(set, children), reporter.rejected)
