"""The commits of a recipe's source and git resources, as one sequence of states."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from builder.errors import InputError
from builder.recipe.model import PinnedRecipe
from builder.sources.git.mirror import DatedCommit
from builder.sources.tree import mirror_of
from builder.workspace import Workspace

SOURCE = ""
"""The source's key among those of the resources, none of which is empty."""

Commits = Mapping[str, str]
"""A commit for the key of each git repository."""


@dataclass(frozen=True)
class Change:
    key: str
    commit: DatedCommit


@dataclass(frozen=True)
class Timeline:
    """State 0 is the good end, and each change leads to the next state."""

    start: Commits
    changes: tuple[Change, ...]

    def state(self, index: int) -> Commits:
        return {**self.start, **{change.key: change.commit.id for change in self.changes[:index]}}


def interleave(start: Commits, histories: Mapping[str, Sequence[DatedCommit]]) -> Timeline:
    """By the committers' times. A repository's own order stands even where its clocks disagree with it."""
    each = [[Change(key, commit) for commit in commits] for key, commits in sorted(histories.items())]
    return Timeline(start, tuple(heapq.merge(*each, key=lambda change: change.commit.time)))


def timeline_between(workspace: Workspace, recipe: PinnedRecipe, good: Commits, bad: Commits) -> Timeline:
    histories = {
        key: mirror_of(url, workspace).first_parents(good[key], bad[key])
        for key, url in repositories_of(recipe).items()
        if good[key] != bad[key]
    }
    return interleave(good, histories)


def repositories_of(recipe: PinnedRecipe) -> dict[str, str]:
    urls = {SOURCE: recipe.source.git} | {key: resource.git for key, resource in recipe.resources.items()}
    return {key: url for key, url in urls.items() if url}


def pinned_commits(recipe: PinnedRecipe) -> Commits:
    pins = {SOURCE: recipe.commit} | {key: resource.commit for key, resource in recipe.resources.items()}
    return {key: commit for key, commit in pins.items() if commit and key in repositories_of(recipe)}


def name_of(key: str) -> str:
    return key or "source"


def resolve_end(workspace: Workspace, recipe: PinnedRecipe, flag: str, given: Sequence[str]) -> Commits:
    """Each text is REF or KEY=REF. A repository that none names stays at the recipe's pin."""
    urls = repositories_of(recipe)
    named: dict[str, str] = {}
    for text in given:
        key, ref = text.split("=", 1) if "=" in text else (SOURCE, text)
        key = SOURCE if key == name_of(SOURCE) and key not in recipe.resources else key
        if key not in urls:
            what = f'git resource "{key}"' if key else "git source"
            forms = " or ".join(f"{flag} {known}=REF" if known else f"{flag} REF" for known in urls)
            hint = f"write {forms}" if forms else 'set "source.git" in its recipe'
            raise InputError(f"{flag} {text}: {recipe.name} {recipe.version} has no {what}", hint)
        if key in named:
            raise InputError(f"{flag} names two commits of {name_of(key)}", "give one for each repository")
        named[key] = mirror_of(urls[key], workspace).resolve(ref)
    return {**pinned_commits(recipe), **named}
