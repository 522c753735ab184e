"""A RECORD that does not describe the wheel, or a name or version that differs from place to place."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from builder.wheel.audit.contents import STRONG_HASHES, Contents, WheelMember
from builder.wheel.audit.rules import Expected, Problem, is_build_of, some_of

SEVERITY = "error"
MOST_OF_A_KIND = 10

_REFUSED = "installers or indexes that check refuse the wheel"
_REPACK = "write RECORD anew after the last change to the wheel, as `wheel pack` does"
_REBUILD = "build the wheel again instead of renaming or editing it"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    yield from _against_recipe(wheel, expected)
    if not wheel.dist_infos:
        yield Problem(None, "has no .dist-info folder and so no RECORD: it cannot be installed", _REBUILD)
        return
    folder, paths = wheel.dist_infos[0], {member.path for member in wheel.members}
    if len(wheel.dist_infos) > 1:
        effect = f"has several .dist-info folders ({some_of(wheel.dist_infos)}): it cannot be installed"
        yield Problem(None, effect, f"keep only {folder}")
    for name in ("METADATA", "WHEEL", "RECORD"):
        if f"{folder}/{name}" not in paths:
            fix = _REPACK if name == "RECORD" else _REBUILD
            yield Problem(f"{folder}/{name}", "is missing: the wheel cannot be installed", fix)
    yield from _against_filename(wheel, folder)
    if wheel.record is None:
        return
    if not wheel.record or any(len(row) != 3 for row in wheel.record):
        yield Problem(f"{folder}/RECORD", f"is not a table of path, hash and size: {_REFUSED}", _REPACK)
        return
    files_by_fault = defaultdict(list)
    for file, fault in _faults(wheel, folder):
        files_by_fault[fault].append(file)
    for fault, files in files_by_fault.items():
        for number, file in enumerate(files[:MOST_OF_A_KIND], 1):
            rest = len(files) - number if number == MOST_OF_A_KIND else 0
            also = f" (and so for {rest} more)" if rest else ""
            yield Problem(file, f"{fault}{also}: {_REFUSED}", _REPACK)


def _faults(wheel: Contents, folder: str) -> Iterator[tuple[str, str]]:
    rows = {row[0]: row for row in wheel.record or ()}
    counts = Counter(member.path for member in wheel.members)
    unhashed = {f"{folder}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    for member in wheel.members:
        if member.path.startswith("/") or ".." in member.path.split("/"):
            yield member.path, "would be written outside the installation"
        elif member.path not in unhashed and (fault := _mismatch(member, rows.get(member.path))):
            yield member.path, fault
    yield from ((path, "is in the wheel more than once") for path, count in counts.items() if count > 1)
    for path in rows:
        if path not in counts and not path.endswith("/"):
            yield path, "is listed in RECORD but not in the wheel"


def _mismatch(member: WheelMember, row: tuple[str, ...] | None) -> str | None:
    if row is None:
        return "is not listed in RECORD"
    if row[1].partition("=")[0] not in STRONG_HASHES:
        return "has no sha256 or stronger hash in RECORD"
    if row[1].rstrip("=") != member.hash or row[2] not in ("", str(member.size)):
        return "differs from its hash or size in RECORD"
    return None


def _against_filename(wheel: Contents, folder: str) -> Iterator[Problem]:
    name, _, version = folder.removesuffix(".dist-info").rpartition("-")
    claims = {folder: (name, version)}
    if wheel.metadata is not None:
        fields = parse_email(wheel.metadata)[0]
        claims[f"{folder}/METADATA"] = (
            fields.get("name", "(no name)"),
            fields.get("version", "(no version)"),
        )
    own = (wheel.name, canonicalize_version(wheel.version))
    for file, (name, version) in claims.items():
        if (canonicalize_name(name.strip()), canonicalize_version(version)) != own:
            effect = f"says {name} {version}, but the file name says {wheel.name} {wheel.version}"
            yield Problem(file, f"{effect}: {_REFUSED}", _REBUILD)


def _against_recipe(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    if expected.name and canonicalize_name(expected.name) != wheel.name:
        yield Problem(
            None,
            f"is named {wheel.name}, but the recipe is for {expected.name}: it would be published as "
            "another package",
            "correct the recipe's name, or its source.subdir",
        )
    if expected.version and not is_build_of(wheel.version, Version(expected.version)):
        yield Problem(
            None,
            f"has the version {wheel.version}, but the recipe says {expected.version}: nobody who asks for "
            "that version would get it",
            "check the pin; if the project takes its version from git, set "
            'env: {SETUPTOOLS_SCM_PRETEND_VERSION: "$VERSION"}',  # no `changes`: the pin may be the fault
        )
