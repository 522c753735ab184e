"""Which wheels of the wheelhouse are asked for, and whether each may be published."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.disk import sha256_of
from builder.errors import InputError
from builder.record import Record, read_record, record_path
from builder.release.targets.target import LocalFile
from builder.release.wheelhouse import objection
from builder.spec import Spec, no_such_package
from builder.wheel.metadata import read_metadata


@dataclass(frozen=True)
class PassedWheel:
    item: LocalFile
    record: Record


def select_wheels(folder: Path, specs: Sequence[Spec]) -> list[Path]:
    paths = sorted(path for path in folder.glob("*.whl") if not path.name.startswith("."))
    if not specs:
        if not paths:
            raise InputError(f"{folder} holds no wheel", "run `rvwheels build` first, or give --from DIR")
        return paths
    known: dict[str, dict[Path, str]] = defaultdict(dict)
    for path in paths:
        if version := _version_of(path):
            known[canonicalize_name(path.name.partition("-")[0])][path] = version
    chosen: set[Path] = set()
    for spec in specs:
        if spec.name not in known:
            raise no_such_package(spec, known, f"wheel in {folder}")
        versions = spec.select(set(known[spec.name].values()))
        chosen |= {path for path, version in known[spec.name].items() if version in versions}
    return sorted(chosen)


def _version_of(path: Path) -> str | None:
    """As the recipe spells it, which a build may have extended: 2.0 can give a wheel of 2.0+cpu."""
    try:
        version = read_record(record_path(path)).version
        Version(version)
    except (InputError, ValueError):
        try:
            version = str(parse_wheel_filename(path.name)[1])
        except ValueError:
            return None
    return version


def superseded(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each wheel that lies beside one with a higher build tag, and that one."""
    rivals = defaultdict(list)
    for path in paths:
        try:
            name, version, build, tags = parse_wheel_filename(path.name)
        except ValueError:
            continue
        rivals[name, version, frozenset((tag.interpreter, tag.abi) for tag in tags)].append((build, path))
    return {
        path: max(group)[1] for group in rivals.values() for build, path in group if build < max(group)[0]
    }


def check_wheel(path: Path) -> PassedWheel:
    try:
        name = parse_wheel_filename(path.name)[0]
    except ValueError as error:
        raise InputError(f"{path}: {error}", "remove the file") from error
    if not record_path(path).exists():
        raise InputError(
            f"{path} has no record, so nothing says that it passed",
            "build it with rvwheels, and copy each wheel together with its .record.json",
        )
    record = read_record(record_path(path))
    sha256 = sha256_of(path)
    if problem := _unfit_for_release(record, name) or objection(record, path.name, sha256):
        raise InputError(f"{path} cannot be published: {problem}", "build it again, or remove it")
    return PassedWheel(LocalFile(path, sha256, path.stat().st_size, read_metadata(path)), record)


def _unfit_for_release(record: Record, name: str) -> str | None:
    try:
        Version(record.version)
    except ValueError:
        return f'its record has the version "{record.version}", which is none'
    if record.trial is not None:
        return f"it was built from unreleased code ({record.trial})"
    return None if canonicalize_name(record.name) == name else "its record is that of another wheel"
