"""Merging two changes to one ledger by their content. As text, two additions in one place are a conflict."""

from typing import Any

from packaging.version import Version

from builder.release.ledger import Ledger, parse_ledger, rendered

_FILE_LISTS = ("files", "sources")


def merge_ledgers(name: str, base: str | None, ours: str | None, theirs: str | None) -> str:
    """The text with both sides' changes, and our comments. Where both changed one value, ours stays."""
    ledgers = [parse_ledger(text, name) for text in (base, ours, theirs)]
    data = _merged(*map(_as_maps, ledgers))
    # 1.0 and 1.0.0 are one version, under the spelling that we have.
    spellings = {Version(text): text for ledger in (ledgers[2], ledgers[1]) for text in ledger.versions}
    data["versions"] = {spellings[key]: _as_lists(release) for key, release in data["versions"].items()}
    return rendered(Ledger.model_validate({"name": name} | data), ours or theirs)


def _as_maps(ledger: Ledger) -> dict[str, Any]:
    """Lists are keyed by name, so that they merge item by item."""
    data = ledger.model_dump(mode="json", exclude_defaults=True)
    versions = data.pop("versions", {})
    for release in versions.values():
        for key in _FILE_LISTS:
            release[key] = {file["filename"]: file for file in release.get(key, ())}
        release["patches"] = dict.fromkeys(release.get("patches", ()), True)
    return data | {"versions": {Version(text): release for text, release in versions.items()}}


def _as_lists(release: dict[str, Any]) -> dict[str, Any]:
    files = {key: list(release.get(key, {}).values()) for key in _FILE_LISTS}
    return release | files | {"patches": sorted(release.get("patches", {}))}


def _merged(base: Any, ours: Any, theirs: Any) -> Any:
    """None stands for what is not there."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    either = theirs if ours is None else ours
    if not isinstance(either, dict):
        return either
    # Half of one file's entry and half of another's would describe neither.
    if "filename" in either and not (ours and theirs and ours.get("sha256") == theirs.get("sha256")):
        return either
    base, ours, theirs = base or {}, ours or {}, theirs or {}
    merged = {key: _merged(base.get(key), ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: value for key, value in merged.items() if value is not None}
