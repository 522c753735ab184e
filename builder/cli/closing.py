"""The end of `build`, on every executor: analyses, the table, the step summary, and the copy of the logs."""

from collections.abc import Sequence
from pathlib import Path

from builder.actions import append_summary
from builder.cli.progress import job_rows, print_jobs
from builder.cli.terminal import note
from builder.fleet.summary import summary_of
from builder.pipeline.events import JobResult
from builder.workspace import Workspace


def close_run(
    workspace: Workspace, results: Sequence[JobResult], logs_to: str | None, interrupted: bool, as_json: bool
) -> None:
    failed = {each.record.log: each for each in results if each.record.failure and each.record.log}
    more: dict[str, dict[str, str | None]] = {}
    files: list[Path] = []
    try:
        for log, result in failed.items():
            from builder.fleet.failures import analyze, keep_explanation

            record, analysis = result.record, None
            if workspace.settings.log_analyzer and not interrupted:
                analysis = analyze(workspace, Path(log))
                answer = "".join(f"\n  {line}" for line in analysis.splitlines())
                note(f"{record.name} {record.version} {record.python}: log-analyzer:{answer}")
            cause = next((line for line in result.explanation if line.startswith("cause: ")), None)
            more[log] = {"cause": cause, "analysis": analysis}
            files += keep_explanation(result, Path(log), analysis)
    finally:
        rows = [row | more.get(row["log"], {}) for row in job_rows(results)]
        print_jobs(rows, as_json)
        if rows:
            append_summary(summary_of(rows))
    if logs_to and files:
        from builder.fleet.failures import copy_files

        copy_files(logs_to, files[0].parent.name, files)
