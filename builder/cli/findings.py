"""Printing what `audit` and `compare` find in wheels, and ending with their exit code."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import typer

from builder.cli.terminal import note, print_json, say
from builder.errors import FailedError, InputError
from builder.record import Finding


def report_findings(
    wheels: Sequence[Path], examine: Callable[[Path], tuple[Finding, ...]], as_json: bool
) -> None:
    """A wheel that cannot be read does not stop the others."""
    findings: list[Finding] = []
    unreadable: list[InputError] = []
    for wheel in wheels:
        try:
            found = examine(wheel)
        except InputError as error:
            unreadable.append(error)
            note(f"error: {error.message}" + (f"\nhint: {error.hint}" if error.hint else ""))
            continue
        findings += found
        _show(wheel, found, as_json)
    if as_json:
        document: dict[str, Any] = {"findings": [finding.model_dump() for finding in findings]}
        if unreadable:
            message = "\n".join(error.message for error in unreadable)
            document["error"] = {
                "message": message,
                "hint": unreadable[0].hint,
                "exit_code": InputError.exit_code,
            }
        print_json(document)
    if unreadable:
        raise typer.Exit(InputError.exit_code)
    if any(finding.is_fatal for finding in findings):
        raise typer.Exit(FailedError.exit_code)


def _kind(finding: Finding) -> str:
    return "waived" if finding.waived else finding.severity


def _show(wheel: Path, findings: tuple[Finding, ...], as_json: bool) -> None:
    kinds = [_kind(finding) for finding in findings]
    counts = [
        f"{count} {kind}{'s' if count > 1 and kind != 'waived' else ''}"
        for kind in ("error", "warning", "waived")
        if (count := kinds.count(kind))
    ]
    say(f"{wheel.name}: {', '.join(counts) or 'ok'}", as_json)
    for finding in findings:
        say(f"  {_kind(finding)} [{finding.rule}] {finding.file or 'the wheel'} {finding.message}", as_json)
        if finding.waived:
            say(f"    allowed because: {finding.waived}", as_json)
