"""The versions that a search has picked so far, and what they need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from builder.sources.index.candidates import Candidate
from builder.sources.index.needs import Key, Need


@dataclass(frozen=True)
class Pick:
    candidate: Candidate
    extra: str

    @property
    def key(self) -> Key:
        return self.candidate.name, self.extra


@dataclass(frozen=True)
class Asking:
    need: Need
    by: Pick | None
    """None stands for the request."""


class VersionSelection:
    """A pick can be taken back only with all that came after it."""

    def __init__(self, roots: Sequence[Need]) -> None:
        self.picks: dict[Key, Pick] = {}
        self.asked: dict[Key, list[Asking]] = defaultdict(list)
        """For each key, earliest first."""
        self.children: dict[Key | None, list[Key]] = {}
        """What each pick needs. None stands for the request."""
        self._note(roots, None)

    def add(self, pick: Pick, needs: Sequence[Need]) -> None:
        self.picks[pick.key] = pick
        self._note(needs, pick)

    def _note(self, needs: Sequence[Need], by: Pick | None) -> None:
        self.children[by.key if by else None] = [need.key for need in needs]
        for need in needs:
            self.asked[need.key].append(Asking(need, by))

    def take_back(self, pick: Pick) -> None:
        while pick.key in self.picks:
            latest, _ = self.picks.popitem()
            for child in self.children.pop(latest):
                self.asked[child].pop()

    def holds(self, picks: Iterable[Pick]) -> bool:
        return all(self.picks.get(pick.key) == pick for pick in picks)

    def latest_of(self, picks: frozenset[Pick]) -> Pick:
        keys = {pick.key for pick in picks}
        return next(pick for key, pick in reversed(self.picks.items()) if key in keys)

    def bearing_on(self, key: Key) -> list[Asking]:
        """An extra is bound by what is asked of its package too."""
        name, extra = key
        return [*self.asked[key], *(self.asked[name, ""] if extra else ())]

    def needs_on(self, key: Key) -> list[Need]:
        return [each.need for each in self.asked[key]]
