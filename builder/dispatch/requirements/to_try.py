"""`run --install`: the wheels behind a wheel's file, or behind a folder that `build -r` has filled."""

from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from builder.disk import listed, sha256_of
from builder.dispatch.requirements.supply import candidate_finder
from builder.errors import InputError
from builder.image_kinds import MANYLINUX
from builder.pipeline.plan import Options
from builder.pipeline.stock import Stock
from builder.pythons import oldest_first, serves
from builder.record import Requirement
from builder.sources.index.candidates import ALL, Restrictions
from builder.sources.index.needs import parse_requirements
from builder.sources.index.resolve import ResolvedWheel, choose, fetch_wheel, fixed_to
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython
from builder.wheel.reader import check_zip
from builder.workspace import Workspace


def pythons_served_by(path: Path) -> tuple[str, ...]:
    if path.is_dir():
        lists = listed(path, "riscv64-cp3*.txt")
        if not lists:
            raise InputError(f"{path}: no `build -r` has filled this folder", "name one of its wheels")
        return oldest_first(file.stem.removeprefix("riscv64-") for file in lists)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    try:
        tags = parse_wheel_filename(path.name)[3]
    except InvalidWheelFilename as error:
        raise InputError(f"{path}: {error}") from error
    check_zip(path)
    known = {*(MANYLINUX.ready_pythons or ()), *(tag.abi for tag in tags if tag.abi.startswith("cp3"))}
    return oldest_first(python for python in known if serves(path.name, python))


def wheels_behind(path: Path, target: TargetPython, workspace: Workspace) -> list[ResolvedWheel]:
    """Nothing is built. What a wheel requires may lie beside it, in the wheelhouse or on an index."""
    if path.is_dir():
        return _listed_in(path / f"riscv64-{target.python}.txt")
    indexes = configured_indexes(workspace.settings.extra_indexes)
    finder = candidate_finder(workspace, indexes, Stock(workspace, Options()), listed(path.parent, "*.whl"))
    wanted = parse_requirements([path.name.partition("-")[0]], "--install")
    choices = choose(wanted, target, finder, Restrictions(fixed=fixed_to([path]), only_binary={ALL}))
    chosen = (choice.candidate for choice in choices)
    return [fetch_wheel(finder, each.name, each.wheel) for each in chosen if each.wheel]


def _listed_in(pins: Path) -> list[ResolvedWheel]:
    by_hash = {sha256_of(wheel): wheel for wheel in listed(pins.parent, "*.whl")}
    found = []
    for number, line in enumerate(pins.read_text().splitlines(), 1):
        wanted, has_hash, sha256 = line.strip().partition(" --hash=sha256:")
        if not has_hash:
            continue
        if sha256 not in by_hash:
            raise InputError(
                f"{pins}:{number}: the folder has no such wheel of {wanted}", "run `build -r` again"
            )
        wheel = by_hash[sha256]
        name, version, _, _ = parse_wheel_filename(wheel.name)
        pin = Requirement(name=name, version=str(version), filename=wheel.name, sha256=sha256)
        found.append(ResolvedWheel(pin, wheel))
    return found
