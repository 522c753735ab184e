"""Pinning what a build has tried to download, or finding another copy of it."""

import re
from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import urlsplit

from builder.dispatch.port.clues import Clues
from builder.dispatch.port.loop import Lesson
from builder.dispatch.port.other_copies import other_copies_of
from builder.errors import InputError, NotReadyError
from builder.recipe.changes import RecipeChange
from builder.release.recorded_recipe import WITHHELD, without_tokens
from builder.sources.downloads import hash_at, refs_at
from builder.sources.public import MOST_DOWNLOADS, RefusedAddressError

_REASON = "the build fetches it"
_LINES_AFTER = 4
_COMMIT = re.compile(r"\b[0-9a-f]{40}\b")
# How git and CMake say that a repository lacks what the build wants of it.
_LACKING_REF = re.compile(
    r"(?:Remote branch|invalid reference:|pathspec|find remote ref|not our ref|not a tree:|checkout tag:"
    r"|unable to read tree) [('\"]?(?:origin/|refs/\w+/)?(\w[\w.+/-]*)"
)


def for_downloads(clues: Clues) -> Iterator[Lesson]:
    """The last address comes first: the build has got past the others, so it may not need them."""
    for asked in reversed(clues.watch().addresses):
        address = asked.removeprefix("git+")
        try:
            _require_named(address, clues)
            if asked == address:
                yield [_pin(address, "sha256", hash_at(address, clues.workspace.cache))]
            else:
                yield _pinned_repository(address, _words_near(address, clues), clues)
        except (RefusedAddressError, InputError) as error:
            clues.remark(error.message)
        except NotReadyError as error:
            clues.remark(f"the build needs a download, and porting {error.message}")
            yield from other_copies_of(address, _lines_near(address, clues), clues)


def for_another_ref(clues: Clues) -> Iterator[Lesson]:
    """A repository's pin may be the wrong guess. The build then says which tag or commit it wants."""
    for wanted in _LACKING_REF.findall(clues.log_end)[-1:]:
        for address in reversed([address for address, pin in clues.recipe.downloads.items() if pin.commit]):
            try:
                lesson = _pinned_repository(address, [wanted], clues, or_head=False)
            except NotReadyError as error:
                clues.remark(f"porting {error.message}")
                continue
            earlier = tuple(
                change for change in clues.changes if change.location[:2] == ("downloads", address)
            )
            yield [RecipeChange(each.location, each.value, _REASON, instead_of=earlier) for each in lesson]


def _require_named(address: str, clues: Clues) -> None:
    """A build must not make the host talk to a server, or send it a token, that the source does not show."""
    parts = urlsplit(address)
    if len(clues.recipe.downloads) >= MOST_DOWNLOADS:
        raise RefusedAddressError(address, f"a build may have {MOST_DOWNLOADS} downloads")
    if not clues.found_in_the_source(rf"(?i)(?<![\w.-]){re.escape(parts.netloc)}(?![\w-]|\.\w)"):
        raise RefusedAddressError(address, "the source does not name its host")
    has_own_query = not parts.query or clues.found_in_the_source(re.escape(parts.query))
    if not has_own_query or WITHHELD in without_tokens(address, clues.recipe):
        raise RefusedAddressError(address.partition("?")[0], "it may hold a token")


def _pin(address: str, name: str, value: str) -> RecipeChange:
    return RecipeChange(("downloads", address, name), value, _REASON)


def _pinned_repository(address: str, words: list[str], clues: Clues, *, or_head: bool = True) -> Lesson:
    """At the first of `words` that is a commit, or one of its tags or branches."""
    refs = refs_at(address, clues.workspace.cache)
    for word in words:
        if _COMMIT.fullmatch(word):
            return [_pin(address, "commit", word)]
        for kind, folder in (("tag", "tags"), ("branch", "heads")):
            if commit := refs.get(f"refs/{folder}/{word}"):
                return [_pin(address, "commit", commit), _pin(address, kind, word)]
    if not or_head or "HEAD" not in refs:
        return []
    heads = [name for name in refs if name.startswith("refs/heads/") and refs[name] == refs["HEAD"]]
    branch = [_pin(address, "branch", name.removeprefix("refs/heads/")) for name in heads[:1]]
    return [_pin(address, "commit", refs["HEAD"]), *branch]


def _lines_near(address: str, clues: Clues) -> list[str]:
    """The line of a script that has the address, and those that follow up to the next address."""
    named = re.compile(re.escape(address.partition("://")[2].removesuffix(".git")) + r"(?![\w-])")
    for text in clues.scripts.values():
        lines = text.splitlines()
        for number, line in enumerate(lines):
            if named.search(line):
                following = lines[number + 1 : number + 1 + _LINES_AFTER]
                return [line, *takewhile(lambda each: "://" not in each, following)]
    return []


def _words_near(address: str, clues: Clues) -> list[str]:
    without_addresses = re.sub(r"\S*://\S*", " ", "\n".join(_lines_near(address, clues)))
    return re.findall(r"\w[\w.+/-]*", without_addresses)
