"""Which wheels of the wheelhouse are asked for, and whether each may be published."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import BuildTag, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.disk import listed, sha256_of
from builder.errors import InputError
from builder.record import Record, read_record, record_path
from builder.release.rivals import are_rivals, build_tag, pythons_served
from builder.release.targets.target import LocalFile
from builder.release.wheelhouse import objection
from builder.spec import Spec, no_such_package
from builder.wheel.metadata import read_metadata


@dataclass(frozen=True)
class PassedWheel:
    item: LocalFile
    record: Record


def select_wheels(folder: Path, specs: Sequence[Spec], *, required: bool = True) -> list[Path]:
    paths = listed(folder, "[!.]*.whl")
    if not specs:
        if required and not paths:
            raise InputError(f"{folder} holds no wheel", "run `rvwheels build` first, or give --from DIR")
        return paths
    known: dict[str, dict[Path, str]] = defaultdict(dict)
    for path in paths:
        for name, version in (subject_of(path), builder_of(path)):
            if version:
                known[name][path] = version
    for spec in specs if required else ():
        if spec.name not in known:
            raise no_such_package(spec, known, f"wheel in {folder}")
        spec.select(set(known[spec.name].values()))
    return sorted({path for s in specs for path, version in known[s.name].items() if s.matches(version)})


def subject_of(path: Path) -> tuple[str, str | None]:
    """The package and version that a file is a wheel of, however damaged it is.

    The version is the recipe's, which a build may have extended: 2.0 can give a wheel of 2.0+cpu.
    """
    name = canonicalize_name(path.name.partition("-")[0])
    with suppress(InputError, ValueError):
        return name, _checked(read_record(record_path(path)).version)
    with suppress(ValueError):
        return name, str(parse_wheel_filename(path.name)[1])
    return name, None


def builder_of(path: Path) -> tuple[str, str | None]:
    """The package and version whose recipe made a wheel: its own, unless it is one of `build.also`."""
    subject = subject_of(path)
    with suppress(InputError, ValueError, KeyError):
        recipe = read_record(record_path(path)).inputs.recipe
        if (name := canonicalize_name(str(recipe["name"]))) != subject[0]:
            return name, _checked(str(recipe["version"]))
    return subject


def _checked(version: str) -> str:
    Version(version)
    return version


def superseded(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each of one version's wheels whose place a later build takes, and that build's wheel."""
    found = {}
    for old, new in itertools.permutations(paths, 2):
        with suppress(ValueError):  # `check_wheel` names a file that is no wheel
            covered = are_rivals(old.name, new.name) and pythons_served(old.name) <= pythons_served(new.name)
            if covered and _age(old) < _age(new):
                found[old] = new
    return found


def _age(path: Path) -> tuple[BuildTag, float]:
    try:
        record = read_record(record_path(path))
    except InputError:
        return build_tag(path.name), math.inf  # it is refused, and no other wheel goes out in its place
    return build_tag(path.name), (record.finished_at or record.queued_at).timestamp()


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
    if record.inputs.config_settings:
        return "it was built with the --config-settings of a requirements file"
    return None if canonicalize_name(record.name) == name else "its record is that of another wheel"
