"""The end of a run: the table of jobs, the exit code, analyses of failures, and the copy of their logs."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from builder.cli.actions import append_summary
from builder.cli.markdown import summary_of
from builder.cli.progress import duration
from builder.cli.terminal import note, print_json, print_table, say, shown, width_of
from builder.dispatch.outlook import Outlook
from builder.pipeline.events import JobResult
from builder.pipeline.plan import PlannedBuild
from builder.workspace import Workspace


def job_rows(results: Iterable[JobResult]) -> list[dict[str, Any]]:
    """One row for each Python of each build. A wheel that serves several is listed under each."""
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    for result in sorted(results, key=lambda result: result.record.status != "skipped"):
        record = result.record
        seconds = (
            (record.finished_at - record.started_at).total_seconds()
            if record.finished_at and record.started_at
            else 0
        )
        for python in result.pythons:
            key = (record.name, record.version, python)
            if record.status == "cached" and key in rows and rows[key]["status"] == "built":
                continue  # built as a requirement earlier in this run
            rows[key] = {
                "name": record.name,
                "version": record.version,
                "python": python,
                "status": record.status,
                "wheels": [str(wheel) for wheel in result.wheels],
                "log": record.log,
                "built_with": record.python,
                "seconds": round(seconds, 1),
                "reason": record.reason or (record.failure and record.failure.message),
            }
    return [rows[key] for key in sorted(rows)]


def planned_rows(build: PlannedBuild) -> list[dict[str, Any]]:
    shared = {"name": build.recipe.canonical_name, "version": build.recipe.version}
    planned: dict[str, Any] = {"status": "planned", "wheels": [], "log": None, "image": build.image}
    builders = {python: job.python for job in build.jobs for python in job.serves}
    return [
        shared | {"python": python} | planned | {"built_with": builders[python]} for python in build.pythons
    ]


def print_built_first(workspace: Workspace, builds: Sequence[PlannedBuild]) -> list[dict[str, Any]]:
    """A line for each build that only other builds and their tests need. Returns the same as JSON rows."""
    rows, outlook = [], Outlook(workspace)
    for build in builds:
        name, needed_by = build.recipe.canonical_name, build.needed_by[-1]
        times = [outlook.seconds(name, job.python) for job in build.jobs]
        about = f", in about {duration(sum(filter(None, times)))}" if all(times) else ""
        note(
            f"{build.label} is built first for {' '.join(build.pythons)}{about}, to build or test {needed_by}"
        )
        for python in build.pythons:
            row = {"name": name, "version": build.recipe.version, "python": python, "needed_by": [needed_by]}
            rows.append(
                row | {"recipe": outlook.recipe(name), "expected_seconds": outlook.seconds(name, python)}
            )
    return rows


def print_jobs(
    rows: Sequence[dict[str, Any]], as_json: bool, beside: Mapping[str, Any] | None = None
) -> None:
    """`beside` holds the JSON document's other keys."""
    wheels = [Path(wheel) for row in rows for wheel in row["wheels"]]
    width = width_of(sys.stderr if as_json else sys.stdout)
    # A wheel's name alone nearly fills 80 columns.
    names_only = width is not None and any(len(shown(wheel)) > width for wheel in wheels)

    def outcome(row: dict[str, Any]) -> str:
        if row["status"] == "failed" and row["log"]:
            # A lone job's log was named on the line above the table.
            return shown(Path(row["log"])) if len(rows) > 1 else ""
        names = [Path(wheel).name if names_only else shown(Path(wheel)) for wheel in row["wheels"]]
        return " ".join(names) or row.get("reason") or ""

    if rows:
        cells = [
            [
                row["name"],
                row["version"],
                row["python"],
                row["status"],
                duration(row["seconds"]) if row.get("log") else "",
                outcome(row),
            ]
            for row in rows
        ]
        print_table(["package", "version", "python", "status", "time", "result"], cells, as_json)
    for folder in dict.fromkeys(wheel.parent for wheel in wheels if names_only):
        say(f"the wheels are in {shown(folder)}", as_json)
    if as_json:
        print_json({"jobs": list(rows), **(beside or {})})


def close_run(
    workspace: Workspace,
    results: Sequence[JobResult],
    logs_to: str | None,
    interrupted: bool,
    as_json: bool,
    beside: Mapping[str, Any] | None = None,
) -> None:
    failed = {each.record.log: each for each in results if each.record.failure and each.record.log}
    more: dict[str, dict[str, str | None]] = {}
    files: list[Path] = []
    try:
        for log, result in failed.items():
            from builder.fleet.failed_logs import analyze, keep_explanation

            record, analysis = result.record, None
            if workspace.settings.log_analyzer and not interrupted:
                analysis = analyze(workspace, Path(log))
                answer = "".join(f"\n  {line}" for line in analysis.splitlines())
                note(f"{record.name} {record.version} {record.python}: log-analyzer:{answer}")
            cause = next((line for line in result.explanation if line.startswith("cause: ")), None)
            more[log] = {"cause": cause, "analysis": analysis}
            with suppress(OSError):  # on a full disk, which the failure itself has named
                files += keep_explanation(result, Path(log), analysis)
    finally:
        rows = [row | more.get(row["log"], {}) for row in job_rows(results)]
        print_jobs(rows, as_json, beside)
        if rows:
            append_summary(summary_of(rows))
    if logs_to and files:
        from builder.fleet.failed_logs import copy_files

        copy_files(logs_to, files[0].parent.name, files)
