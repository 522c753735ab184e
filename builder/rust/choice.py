"""Which Rust a project gets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from builder.rust.project import CrateManifest, ToolchainFile

SYSTEM = "system"

_ANY = Version("0")
_ALWAYS_THERE = {"cargo", "rustc", "rust-std"}


@dataclass(frozen=True)
class RustVersion:
    """The highest `rust-version` among some crates."""

    least: Version = _ANY
    crate: str = ""

    @classmethod
    def of(cls, crates: Iterable[CrateManifest]) -> "RustVersion":
        stated = [(each.rust_version, f"{each.name} {each.version}") for each in crates if each.rust_version]
        return cls(*max(stated)) if stated else cls()


def candidates(
    asked: str | None, file: ToolchainFile, least: Version, packaged: Sequence[Version], *, is_promised: bool
) -> list[Version | str]:
    """What to try, in turn: releases of the system's packages, and names of rustup toolchains.

    `asked` is `build.rust`. Where the project promises that `least` is enough, the oldest package that fits
    is taken, so that a wheel's bytes stay when a newer one appears. Other projects use what is current.
    """
    fitting = sorted(release for release in packaged if release >= least)
    if asked:
        return [*fitting[:1]] if asked == SYSTEM else [asked]
    pinned = Version(found[0]) if (found := re.fullmatch(r"\d+\.\d+(\.\d+)?", file.channel or "")) else None
    if file.channel and not pinned and file.channel != "stable":
        return [file.channel]
    if pinned and (*pinned.release, 99)[:3] >= least.release:
        name = str(pinned)
        usable = [release for release in fitting if release >= pinned][:1]
        is_the_same = bool(usable) and usable[0].release[:2] == pinned.release[:2]
    elif file.channel == "stable":
        name, usable, is_the_same = file.channel, fitting[-1:], True
    else:
        usable, is_the_same = fitting[:1] if is_promised else fitting[-1:], True
        name = ".".join(map(str, (*(usable[0] if usable else least).release, 0)[:2]))
    if usable and is_the_same and set(file.components) <= _ALWAYS_THERE:
        return [*usable]
    return [name, *usable]
