from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of
from builder.errors import FailedError, InputError

if TYPE_CHECKING:
    from builder.record import Finding


def command(
    context: typer.Context,
    wheels: Annotated[list[Path], typer.Argument(metavar="WHEEL", help="Wheels, built anywhere.")],
    as_json: JsonFlag = False,
) -> None:
    """Find faults that pass under QEMU and kill a wheel on a real board."""
    from builder.release.wheelhouse import passed_record
    from builder.wheel.audit import audit_with_recipe, left_to_the_tests

    recipes = workspace_of(context).recipes
    findings: list[Finding] = []
    unreadable: list[InputError] = []
    for wheel in wheels:
        try:
            found = audit_with_recipe(wheel, recipes)
        except InputError as error:
            unreadable.append(error)
            note(f"error: {error.message}" + (f"\nhint: {error.hint}" if error.hint else ""))
            continue
        if found and (record := passed_record(wheel)) and any(test.cpu for test in record.tested):
            found = left_to_the_tests(found, record.bundled)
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


def _kind(finding: "Finding") -> str:
    return "waived" if finding.waived else finding.severity


def _show(wheel: Path, findings: "tuple[Finding, ...]", as_json: bool) -> None:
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
