"""Writing a new recipe file in the style that people write them."""

from pathlib import Path
from typing import Any

import yaml

from builder.errors import InputError


class _Quoted(str):
    """Other YAML readers would take 1.10 or an all-digit hash for a number."""


class _Pin(dict[str, Any]):
    """A version's entry: on one line if it holds only the pin."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_STR, _MAP = "tag:yaml.org,2002:str", "tag:yaml.org,2002:map"
_Dumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar(_STR, str(text), '"'))
_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(_STR, text, _style_of(text)))
_Dumper.add_representer(
    _Pin, lambda dumper, entry: dumper.represent_mapping(_MAP, entry, entry.keys() <= {"sha256", "commit"})
)


def entry_text(version: str, entry: dict[str, Any], one_line: bool | None = None) -> str:
    """An entry of `versions`, not indented. By default a bare pin takes one line."""
    styled = _styled({version: entry})
    if one_line:
        return _dump(styled, flow=True).strip()[1:-1] + "\n"
    return _dump(styled if one_line is None else {key: dict(value) for key, value in styled.items()})


def recipe_text(fields: dict[str, Any]) -> str:
    """`fields` as a recipe names them, `versions` last. Those without a value are left out."""
    head = _dump({key: value for key, value in fields.items() if value and key != "versions"})
    return head + _dump({"versions": _styled(fields["versions"])})


def create_file(path: Path, text: str) -> None:
    """Never in place of another file, not even one that appeared a moment ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError as error:
        raise InputError(f"{path} exists already") from error
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()
        raise


def _styled(versions: dict[str, dict[str, Any]]) -> dict[str, _Pin]:
    return {
        _Quoted(version): _Pin(
            {
                key: _Quoted(value) if key in ("sha256", "commit") else value
                for key, value in entry.items()
                if value
            }
        )
        for version, entry in versions.items()
    }


def _dump(data: dict[str, Any], flow: bool = False) -> str:
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000, default_flow_style=flow
    )


def _style_of(text: str) -> str | None:
    if not text.replace("\n", "").isprintable():
        return '"'  # PyYAML's other styles turn some line separators into spaces
    return "|" if "\n" in text else None
