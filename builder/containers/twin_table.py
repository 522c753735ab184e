"""The table of programs that can have a twin (data/twins.toml)."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).with_name("data")


@dataclass(frozen=True)
class TwinProgram:
    name: str
    package: str
    image: str
    host: str
    wrapper: str | None
    compatible: bool
    bare: bool


@dataclass(frozen=True)
class TwinTable:
    gcc_major: str
    packages: tuple[str, ...]
    env: dict[str, str]
    twins: tuple[TwinProgram, ...]


@functools.cache
def twin_table() -> TwinTable:
    table = tomllib.loads((DATA / "twins.toml").read_text())
    twins = tuple(
        TwinProgram(
            name=name,
            package=group["package"],
            image=(image := group.get("image", "/usr/bin/{}").format(name)),
            host=group.get("host", image.lstrip("/")).format(name),
            wrapper=group.get("wrapper"),
            compatible=group.get("compatible", False),
            bare=group.get("bare", False),
        )
        for group in table["groups"]
        for name in group.get("names", [group["package"]])
    )
    return TwinTable(table["gcc-major"], tuple(table["packages"]), table["env"], twins)
