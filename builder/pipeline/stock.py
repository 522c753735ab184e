"""The wheels that earlier builds have delivered, and which of them a build may rely on."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from builder.disk import listed, sha256_of
from builder.pipeline.application import ApplicationVersions
from builder.pipeline.plan import Options, PlannedBuild
from builder.record import Record, Requirement, read_record, record_path
from builder.release.currency import what_changed
from builder.release.wheelhouse import Wheelhouse, passed_record
from builder.workspace import Workspace


def supplying_folders(workspace: Workspace, options: Options) -> list[Path]:
    out = (options.out or workspace.wheelhouse).absolute()
    return [out] if options.release is None else [out, workspace.requirements]


def delivered_wheels(workspace: Workspace, options: Options) -> Wheelhouse:
    out, *others = supplying_folders(workspace, options)
    wheelhouse = Wheelhouse(out)
    for folder in others:
        wheelhouse.add(listed(folder, "*.whl"))
    return wheelhouse


@dataclass(frozen=True)
class Stock:
    """It sees the folders as they are when first asked: make another after a build."""

    workspace: Workspace
    options: Options
    application: ApplicationVersions = field(default_factory=ApplicationVersions)
    refused: dict[Path, str] = field(default_factory=dict)
    """The wheels that were passed over, each with the end of "it was …"."""

    @cached_property
    def _delivered(self) -> Wheelhouse:
        return delivered_wheels(self.workspace, self.options)

    @cached_property
    def _folders(self) -> Sequence[Path]:
        return supplying_folders(self.workspace, self.options)

    def usable(self, name: str) -> dict[Path, Record]:
        """Those of the wheelhouse come first."""
        found = {}
        for wheel in sorted(self._delivered.usable(name), key=lambda each: each.parent != self._folders[0]):
            record = read_record(record_path(wheel))
            reason = self.refused.get(wheel) or self._why_outdated(record)
            if not reason and self.application.sets:
                reason = why_unfit(record, self.application)
            if reason:
                self.refused[wheel] = reason
            else:
                found[wheel] = record
        return found

    def _why_outdated(self, record: Record, above: Collection[Path] = ()) -> str | None:
        if change := what_changed(self.workspace, record):
            return f"built {change}"
        wants_suite = (self.options.tests or self.workspace.settings.tests) == "suite"
        if wants_suite and not above and any(test.level == "smoke" for test in record.tested):
            return "tested only with --tests smoke"
        if pin := self.first_replaced(record.requirements, above):
            return f"built with a wheel of {pin.name} that is out of date"
        return None

    def first_replaced(self, pins: Iterable[Requirement], above: Collection[Path] = ()) -> Requirement | None:
        """A requirement that was built here, and has since been built with other bytes, or has to be."""
        for pin in pins:
            if pin.url is not None:
                continue
            places = [folder / pin.filename for folder in self._folders]
            present = [wheel for wheel in places if wheel.is_file()]
            if present and not any(self._is_current(wheel, pin, above) for wheel in present):
                return pin
        return None

    def _is_current(self, wheel: Path, pin: Requirement, above: Collection[Path]) -> bool:
        """`above` holds the wheels that led here, as two may each have been built with the other."""
        if sha256_of(wheel) != pin.sha256:
            return False
        record = passed_record(wheel)
        return wheel in above or record is None or not self._why_outdated(record, (*above, wheel))


def why_unfit(record: Record, application: ApplicationVersions) -> str | None:
    """Why a wheel has to be built again for this application, as the end of "it was …".

    A checkout's wheel stays as it is: by its name alone, only a namesake on an index could be built.
    """
    source, is_further_wheel = record.inputs.source, record.id.endswith(f"-{record.name}")
    is_from_a_path = source is None or source.kind in ("path", "url")
    if is_further_wheel or (is_from_a_path and record.recipe_origin not in ("workspace", "catalogue")):
        return None
    return application.objection(record)


def still_holds(workspace: Workspace, options: Options, build: PlannedBuild, record: Record) -> bool:
    """Whether a cached job had the requirements that this build has. Its key leaves those out."""
    if build.application.objection(record):
        return False
    # Another workspace may be a stranger's, and its wheel of a build tool has shaped the result.
    is_foreign = not Path(record.log or "").is_relative_to(workspace.state)
    if is_foreign and any(pin.url is None for pin in record.requirements):
        return False
    used = [*record.requirements, *(pin for test in record.tested for pin in test.requirements)]
    return Stock(workspace, options).first_replaced(used) is None
