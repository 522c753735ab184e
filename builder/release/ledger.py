"""The ledger, `packages/<name>.yaml`: what has been released.

Only files count. A version that lists none, as `import` leaves it, keeps its notes and is not released.
A yanked file still counts: its name is taken, so building it again could never be published.
"""

import errno
import functools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from builder.disk import listed, write_atomically
from builder.errors import InputError
from builder.pythons import serves
from builder.recipe import values as v
from builder.recipe.document import Document, parse_document, read_text
from builder.recipe.model import Section
from builder.release.ledger_text import render
from builder.sources.http import redacted
from builder.workspace import Workspace

LEDGER_FORMAT = 1
MAX_BYTES = 50_000_000
_PLAIN_URL = re.compile(r"https?://[\w.:/%+~-]+", re.ASCII)


def _public_url(url: str) -> str:
    if _PLAIN_URL.fullmatch(url):
        return url
    if urlsplit(url).scheme not in ("http", "https", "file"):
        raise ValueError("must be an http, https or file URL")
    return redacted(url).partition("#")[0]


def local_path(url: str) -> Path | None:
    """The path of a file URL. None for any other."""
    parts = urlsplit(url)
    return Path(unquote(parts.path)) if parts.scheme == "file" else None


def plain_name(name: str) -> str:
    if not name or name.startswith(".") or "/" in name or "\\" in name or not name.isprintable():
        raise ValueError(f'"{name}" is not the name of a file')
    return name


def valid_if_wheel(name: str) -> str:
    if name.endswith(".whl"):
        # In two halves, each of which many files share: parsing every name is a quarter of reading a ledger.
        release, *tags = name.rsplit("-", 3)
        if not (_is_wheel_name(f"{release}-py3-none-any.whl") and _is_wheel_name("-".join(["a-0", *tags]))):
            parse_wheel_filename(name)
    return name


@functools.lru_cache(256)
def _is_wheel_name(name: str) -> bool:
    with suppress(ValueError):
        return bool(parse_wheel_filename(name))
    return False


def _whole_utc_seconds(time: datetime) -> datetime:
    return time.replace(microsecond=0, tzinfo=time.tzinfo or UTC).astimezone(UTC)


FileName = Annotated[str, AfterValidator(plain_name)]
Url = Annotated[str, AfterValidator(_public_url)]


class Entry(Section):
    model_config = ConfigDict(validate_by_name=True)


class SuiteCounts(Entry):
    passed: NonNegativeInt = 0
    failed: NonNegativeInt = 0
    excused: NonNegativeInt = 0
    not_run: NonNegativeInt = 0


class TestedOn(Entry):
    python: v.Text
    cpu: v.Text | None = None
    """The emulated CPU. None on a riscv64 host."""
    machine: v.Text | None = None
    kernel: v.Text | None = None
    suite: SuiteCounts | None = None
    notes: tuple[v.Text, ...] = ()


class BundledFile(Entry):
    filename: v.Text
    package: v.Text | None = None
    version: v.Text | None = None
    license: v.Text | None = None
    built_from: v.Text | None = None
    """For a library recipe: the pin of its source, or Debian's source package as `NAME=VERSION`."""


class UpstreamDifference(Entry):
    kind: v.Text
    message: v.Text


class BuildFacts(Entry):
    """What a wheel's record tells its users. It names no path, host or person of the farm."""

    image: v.Text | None = None
    image_digest: v.Text | None = None
    compiler: v.Text | None = None
    """exact, compatible, emulated or native."""
    source: v.Text | None = None
    """A git commit, or `sha256:` and the hash of an archive or a folder."""
    rvwheels: v.Text | None = None
    run_url: Url | None = None
    test_script: bool = False
    """Whether a test script ran."""
    smoke_only: bool = False
    """Whether `--tests smoke` left out all other tests."""
    tested: tuple[TestedOn, ...] = ()
    bundled: tuple[BundledFile, ...] = ()
    license_files: tuple[v.Text, ...] = ()
    """The project's own, in the wheel's `.dist-info`."""
    compared_with: v.Text | None = None
    not_compared: v.Text | None = None
    """Why not. Older entries have neither this nor `compared_with`."""
    differences: tuple[UpstreamDifference, ...] = ()
    waived: dict[v.Text, v.Text] = Field(default_factory=dict)
    """The reason for each audit rule whose finding was accepted."""


class ReleasedFile(Entry):
    filename: Annotated[FileName, AfterValidator(valid_if_wheel)]
    url: Url
    """Credentials and the fragment are dropped."""
    sha256: v.Sha256 | None = None
    """Unknown only for a file imported from an index that gives no hash."""
    size: NonNegativeInt | None = None
    requires_python: v.Text | None = None
    upload_time: Annotated[datetime, AfterValidator(_whole_utc_seconds)] | None = None
    metadata_sha256: v.Sha256 | None = None
    """Set when METADATA is published at the URL plus `.metadata`."""
    yank_reason: v.Text | None = None
    """Any text, even none at all, means that the file is yanked."""
    build: BuildFacts | None = None
    """Unknown for an imported file."""

    @property
    def glibc(self) -> str | None:
        """The oldest glibc that the wheel installs on, such as 2.31."""
        return _oldest_glibc(self.filename.rpartition("-")[2])


@functools.cache
def _oldest_glibc(platforms: str) -> str | None:
    tags = re.findall(r"manylinux_(\d+)_(\d+)_", platforms)
    return ".".join(min(tags, key=lambda tag: tuple(map(int, tag)))) if tags else None


class SourceFile(Entry):
    """Part of the source of a bundled GPL or LGPL library."""

    filename: FileName
    url: Url
    sha256: v.Sha256
    size: NonNegativeInt | None = None


class Release(Entry):
    """One version of a package."""

    license: v.Text | None = None
    links: dict[v.Text, v.Text] = Field({})
    """To the project and its source, by heading."""
    comment: v.Text | None = None
    warning: v.Text | None = None
    patches: tuple[v.Text, ...] = ()
    files: tuple[ReleasedFile, ...] = ()
    sources: tuple[SourceFile, ...] = ()
    sources_withheld: dict[v.Text, v.Text] = Field({})
    """Why the source of a bundled library is not published, by that library's package."""

    def with_files(self, files: Iterable[ReleasedFile]) -> Self:
        """Add the files whose names are new. An entry that exists stays as it is."""
        merged = {file.filename: file for file in (*files, *self.files)}
        return self.model_copy(update={"files": tuple(merged.values())})


class Ledger(Entry):
    format: int = LEDGER_FORMAT
    name: v.PackageName
    source_code: v.Text | None = None
    license: v.Text | None = None
    comment: v.Text | None = None
    warning: v.Text | None = None
    versions: dict[v.VersionText, Release] = Field({})

    @model_validator(mode="after")
    def _nothing_is_doubled(self) -> Self:
        seen: dict[Version, str] = {}
        for version, release in self.versions.items():
            if (first := seen.setdefault(Version(version), version)) != version:
                raise ValueError(f'"{version}" and "{first}" are the same version; keep only one')
            names = [file.filename for file in release.files]
            if len(set(names)) < len(names):
                raise ValueError(f"{max(names, key=names.count)} is listed twice; keep only one")
        return self

    def spelling_of(self, version: str) -> str:
        """The key of this version: 1.0 and 1.0.0 are one, and the first spelling stays."""
        if version in self.versions:
            return version
        return next((known for known in self.versions if Version(known) == Version(version)), version)

    def release(self, version: str) -> Release:
        """An unknown version gives an empty release."""
        return self.versions.get(self.spelling_of(version)) or Release()

    def with_release(self, version: str, release: Release) -> Self:
        return self.model_copy(update={"versions": self.versions | {self.spelling_of(version): release}})


def ledger_path(workspace: Workspace, name: str) -> Path:
    return workspace.packages / f"{canonicalize_name(name)}.yaml"


def ledger_names(workspace: Workspace) -> list[str]:
    """The packages that have a ledger."""
    paths = listed(workspace.packages, "[!.]*.yaml")
    for path in paths:
        if path != (expected := ledger_path(workspace, path.stem)):
            raise InputError(f"packages/{path.name}: not a normalised name", f"rename it to {expected.name}")
    return sorted(path.stem for path in paths)


def read_ledger(workspace: Workspace, name: str) -> Ledger:
    """A package that was never released has an empty ledger."""
    return parse_ledger(ledger_text(workspace, name), name)


def ledger_text(workspace: Workspace, name: str) -> str | None:
    path = ledger_path(workspace, name)
    try:
        path.lstat()  # `exists` would take an unreadable folder, or a broken link, for a missing ledger
    except FileNotFoundError:
        if workspace.packages.is_symlink():
            workspace.packages.stat()
        return None
    return read_text(path, f"packages/{path.name}", MAX_BYTES)


def parse_ledger(text: str | None, name: str) -> Ledger:
    name = canonicalize_name(name)
    if text is None:
        return Ledger(name=name)
    document = parse_document(text, f"packages/{name}.yaml", MAX_BYTES)
    ledger = _validated(document)
    if canonicalize_name(ledger.name) != name:
        raise InputError(f'{document.where(["name"])}: "{ledger.name}" is not the name of the file')
    return ledger


def _validated(document: Document) -> Ledger:
    found = document.data.get("format") if isinstance(document.data, dict) else None
    if found != str(LEDGER_FORMAT):
        if isinstance(found, str) and found.isdecimal() and found.strip("0"):
            raise InputError(
                f"{document.where(['format'])}: ledger format {found} is newer than this release",
                "upgrade rvwheels",
            )
        raise InputError(
            f'{document.label}:1: not a ledger: "format: {LEDGER_FORMAT}" is missing',
            "restore the file from version control",
        )
    try:
        return Ledger.model_validate(document.data)
    except ValidationError as error:
        first = error.errors()[0]
        field = next((f"{part}: " for part in reversed(first["loc"]) if isinstance(part, str)), "")
        problem = "unknown field" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(
            f"{document.where(first['loc'])}: {field}{problem.removeprefix('Value error, ')}"
        ) from error


def check_writable(workspace: Workspace, name: str) -> None:
    """Raise the OSError that `update_ledger` would meet, while nothing depends on it yet."""
    with _locked(workspace, name) as private:
        workspace.packages.mkdir(exist_ok=True)
        for folder in (private, workspace.packages):
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(folder)) from error


@contextmanager
def _locked(workspace: Workspace, name: str) -> Iterator[Path]:
    from filelock import FileLock

    private = workspace.state / "ledger"
    private.mkdir(parents=True, exist_ok=True)
    with FileLock(private / f"{canonicalize_name(name)}.lock"):
        yield private


def update_ledger(workspace: Workspace, name: str, change: Callable[[Ledger], Ledger]) -> bool:
    """Apply `change` to the ledger as it is once the lock is held. Returns whether the file changed."""
    path = ledger_path(workspace, name)
    with _locked(workspace, name) as private:
        old_text = ledger_text(workspace, name)
        old = parse_ledger(old_text, name)
        new = change(old)
        if _in_stable_order(new) == _in_stable_order(old):
            return False
        _move_into_place(rendered(new, old_text), private / path.name, path)
        return True


def rendered(ledger: Ledger, previous: str | None) -> str:
    """The text of the file, with the comments of its `previous` text."""
    text = render(_in_stable_order(ledger), previous)
    parse_ledger(
        text, ledger.name
    )  # `model_copy` checks nothing, and an unreadable ledger stops every command
    return text


def _in_stable_order(ledger: Ledger) -> dict[str, Any]:
    data = ledger.model_dump(mode="json", exclude_defaults=True)
    versions = data.pop("versions", {})
    for release in versions.values():
        for key in ("files", "sources"):
            release.get(key, []).sort(key=lambda file: file["filename"])
    ordered = {version: versions[version] for version in sorted(versions, key=Version)}
    return {"format": LEDGER_FORMAT} | data | {"versions": ordered}


def _move_into_place(text: str, staged: Path, path: Path) -> None:
    """Staged outside `packages/`, so that a killed run leaves nothing there for `git add` to find."""
    write_atomically(staged, text)
    path.parent.mkdir(exist_ok=True)
    try:
        staged.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        write_atomically(path, text)


def missing_pythons(workspace: Workspace, name: str, version: str, pythons: Sequence[str]) -> tuple[str, ...]:
    """Those of `pythons` that no released wheel of this version serves."""
    files = read_ledger(workspace, name).release(version).files
    return unserved(pythons, [file.filename for file in files])


def unserved(pythons: Sequence[str], filenames: Sequence[str]) -> tuple[str, ...]:
    """Those of `pythons` that none of these files serves on riscv64 with glibc."""
    tags = ["-".join(filename.split("-")[-3:]) for filename in filenames]
    return tuple(python for python in pythons if not any(_serves(tag, python) for tag in tags))


@functools.cache
def _serves(tags: str, python: str) -> bool:
    """Cached by the tags alone, which thousands of wheels share."""
    filename = f"any-0-{tags}"
    try:
        platforms = {tag.platform for tag in parse_wheel_filename(filename)[3]}
    except ValueError:
        return False
    fits = any(p == "any" or (p.endswith("_riscv64") and not p.startswith("musl")) for p in platforms)
    return fits and serves(filename, python)
