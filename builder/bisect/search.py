"""The searches themselves, over numbered candidates, oldest first. They know nothing of builds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Verdict = Literal["good", "bad", "skip"]
Judge = Callable[[int], Verdict]


@dataclass(frozen=True)
class Boundary:
    """Whatever lies between the two was tried, and could not be judged."""

    last_good: int
    first_bad: int


def halve(good: int, bad: int, judge: Judge) -> Boundary:
    """Splitting the longest untried stretch gets away from a run of broken commits in a few steps."""
    skipped: set[int] = set()
    while True:
        tried = sorted({good, bad, *(index for index in skipped if good < index < bad)})
        low, high = max(pairwise(tried), key=lambda pair: pair[1] - pair[0])
        if high - low == 1:
            return Boundary(good, bad)
        middle = (low + high) // 2
        match judge(middle):
            case "good":
                good = middle
            case "bad":
                bad = middle
            case "skip":
                skipped.add(middle)


def step_back(newest: int, judge: Judge) -> Boundary | None:
    """From a newest that is bad, in doubling strides until one is good; then halve. None if none is."""
    judge = functools.cache(judge)
    bad, index, stride = newest, newest, 1
    while index > 0:
        index, stride = max(0, index - stride), stride * 2
        verdict = judge(index)
        if verdict == "good":
            return halve(index, bad, judge)
        if verdict == "bad":
            bad = index
    # The oldest could not be judged, so a good one may still hide among those that the strides passed over.
    boundary = halve(-1, bad, judge)
    return boundary if boundary.last_good >= 0 else None
