"""The further distributions of `build.also`. Each wheel gets a record of its own, and is published by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from builder.cache import key_of
from builder.pythons import serves
from builder.recipe.model import PinnedRecipe
from builder.record import BundledLibrary, Comparison, Record


@dataclass(frozen=True)
class FinishedWheel:
    """With its final bytes, and not yet audited or tested."""

    path: Path
    bundled: tuple[BundledLibrary, ...]


def further_names(recipe: PinnedRecipe) -> list[str]:
    names = dict.fromkeys(map(canonicalize_name, recipe.build.also))
    return [name for name in names if name != recipe.canonical_name]


def further_key(key: str, name: str) -> str:
    return key_of(key, name)


def served_by_all(wheels: Iterable[Path], pythons: Sequence[str]) -> tuple[str, ...]:
    names = [wheel.name for wheel in wheels]
    return tuple(python for python in pythons if all(serves(name, python) for name in names))


def further_record(job: Record, wheel: FinishedWheel) -> Record:
    """The job's record as far as it holds for this wheel, which has its own tests and files."""
    name, version, _, _ = parse_wheel_filename(wheel.path.name)
    keys = {"key": further_key(job.inputs.key, name), "build_key": further_key(job.inputs.build_key, name)}
    own = {
        "id": f"{job.id}-{name}",
        "name": name,
        "version": version.public,
        "inputs": job.inputs.model_copy(update=keys),
        "findings": tuple(finding for finding in job.findings if finding.wheel == wheel.path.name),
        "bundled": wheel.bundled,
        "comparison": Comparison(not_compared="it was built along with another package"),
    }
    return job.model_copy(
        update=own | dict.fromkeys(("differences", "tested", "copyleft_sources", "outputs"), ())
    )


def are_of_one_job(records: Sequence[Record]) -> bool:
    """Their cache entries are written and pruned one by one."""
    return all(record.id.startswith(records[0].id) for record in records)
