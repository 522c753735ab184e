"""Showing `build -r`: where each package comes from, and how to install the result."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from builder.cli.results import planned_rows, print_jobs
from builder.cli.terminal import note, print_table, say, shown
from builder.pipeline.deployment import (
    Deployment,
    Install,
    Resolution,
    build_lacking,
    fill,
    open_image,
    provenance,
    remarks,
    require_solved,
)
from builder.pipeline.events import JobResult, Message
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.workspace import Workspace

_LOG_LINES = 8


@dataclass
class DeploymentReport:
    deployment: Deployment
    as_json: bool
    _resolutions: Sequence[Resolution] = ()
    _new_wheels: frozenset[str] = frozenset()
    _installs: list[Install] = field(default_factory=list)
    _said: set[str] = field(default_factory=set)

    @classmethod
    def begin(
        cls, workspace: Workspace, options: Options, files: Sequence[str], more: Sequence[str], as_json: bool
    ) -> "DeploymentReport":
        """Print the list. No engine is asked for yet, so a fault in the file shows at once."""
        deployment = Deployment.read(workspace, options, files, more)
        report = cls(deployment, as_json, deployment.forecast())
        report._print_list()
        report._remark(note)
        require_solved(report._resolutions)
        return report

    def dry_run(self) -> None:
        builds = self.deployment.plan(self._resolutions)
        if self.as_json:
            print_jobs([row for build in builds for row in planned_rows(build)], True, self.document())

    def run(
        self, run: Run, results: Sequence[JobResult], run_builds: Callable[[Sequence[PlannedBuild]], None]
    ) -> None:
        """`results` grows as the builds end."""
        spec = open_image(run, self.deployment.platform)
        self._resolutions = build_lacking(self.deployment, spec, run_builds)
        self._new_wheels = frozenset(wheel.name for result in results for wheel in result.wheels)
        self._remark(lambda text: run.report(Message(text)))
        for resolution in self._resolutions:
            self._installs += filter(None, [fill(run, self.deployment, spec, resolution)])

    def finish(self) -> int:
        """Tell how each Python has fared, and return the exit code."""
        for resolution in self._resolutions:
            if resolution.lacking:
                lacking = ", ".join(map(str, resolution.lacking))
                note(f"error: {resolution.python} still lacks a wheel of {lacking}")
        for install in self._installs:
            if install.error:
                end = install.log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
                lines = [*(f"  | {line}" for line in end), f"  log: {shown(install.log)}"]
                note("\n".join([f"error: {install.python}: {install.error.message}", *lines]))
            else:
                place = ["--find-links", shown(install.pins.parent), "-r", shown(install.pins)]
                command = shlex.join(["pip", "install", "--no-index", *install.flags, *place])
                say(
                    f"{install.python}: all wheels are there, and install with\n  {command}",
                    self.as_json,
                    verbatim=True,
                )
        return int(sum(not install.error for install in self._installs) < len(self._resolutions))

    def document(self) -> dict[str, Any]:
        installs = [
            {
                "python": each.python,
                "status": "failed" if each.error else "passed",
                "requirements": None if each.error else str(each.pins),
                "log": str(each.log),
            }
            for each in self._installs
        ]
        return {"requirements": self._rows(), "installs": installs}

    def _rows(self) -> list[dict[str, Any]]:
        rows = [
            {
                "name": chosen.name,
                "version": str(chosen.version),
                "python": resolution.python,
                "from": provenance(chosen, self._new_wheels),
                "wheel": chosen.wheel and chosen.wheel.filename,
            }
            for resolution in self._resolutions
            for chosen in (choice.candidate for choice in resolution.choices)
        ]
        return sorted(rows, key=lambda row: str(row["name"]))

    def _print_list(self) -> None:
        pythons: dict[tuple[str, str, str], list[str]] = {}
        for row in self._rows():
            pythons.setdefault((row["name"], row["version"], row["from"]), []).append(row["python"])
        if pythons:
            cells = [[*key, " ".join(each)] for key, each in pythons.items()]
            print_table(["package", "version", "from", "python"], cells, self.as_json)
        elif not any(resolution.problems for resolution in self._resolutions):
            note("no requirement applies to riscv64")

    def _remark(self, tell: Callable[[str], None]) -> None:
        for text in (text for resolution in self._resolutions for text in remarks(resolution)):
            if text not in self._said:
                self._said.add(text)
                tell(text)
