"""Showing `build -r`: where each package comes from, and how to install the result."""

import shlex
from typing import Any
from urllib.parse import urlsplit

from builder.cli.progress import duration
from builder.cli.terminal import note, print_table, say, shown
from builder.dispatch.application.gathering import Gathered, Install
from builder.dispatch.application.resolving import is_fallback, provenance
from builder.dispatch.outlook import Outlook
from builder.workspace import Workspace

_LOG_LINES = 8


def print_packages(workspace: Workspace, forecast: Gathered, as_json: bool) -> None:
    packages: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for row in _package_rows(workspace, forecast):
        packages.setdefault((row["name"], row["version"], row["from"]), []).append(row)
    if packages:
        cells = [[*package, *_details(rows)] for package, rows in packages.items()]
        print_table(["package", "version", "from", "python", "needed by", "source"], cells, as_json)
    elif not any(resolution.problems for resolution in forecast.resolutions):
        note("no requirement applies to riscv64")
    for text in forecast.remarks:
        note(text)


def _details(rows: list[dict[str, Any]]) -> list[str]:
    """The last cells, for one package's rows."""
    source = urlsplit(rows[0]["index"] or "").netloc or rows[0]["index"] or ""
    if "recipe" in rows[0]:
        source += ", ported" if rows[0]["recipe"] == "port" else f", the {rows[0]['recipe']}'s recipe"
        if all(row["expected_seconds"] for row in rows):
            source += f", about {duration(sum(row['expected_seconds'] for row in rows))}"
    needed_by = dict.fromkeys(name for row in rows for name in row["needed_by"])
    return [" ".join(row["python"] for row in rows), ", ".join(needed_by), source.removeprefix(", ")]


def print_installs(gathered: Gathered, as_json: bool) -> None:
    """Tell how each Python has fared."""
    for resolution in gathered.resolutions:
        if resolution.lacking:
            note(
                f"error: {resolution.python} still lacks a wheel of {', '.join(map(str, resolution.lacking))}"
            )
    for install in gathered.installs:
        if install.error:
            lines = [f"error: {install.python}: {install.error.message}"]
            for line in install.log.read_text(errors="replace").splitlines()[-_LOG_LINES:]:
                lines.append(f"  | {line}")
            note("\n".join([*lines, f"  log: {shown(install.log)}"]))
        else:
            place = ["--find-links", shown(install.pins.parent), "-r", shown(install.pins)]
            command = shlex.join(["pip", "install", "--no-index", *install.flags, *place])
            say(
                f"{install.python}: all wheels are there, and install with\n  {command}",
                as_json,
                verbatim=True,
            )


def document_of(workspace: Workspace, gathered: Gathered) -> dict[str, Any]:
    """The keys that `-r` adds to the JSON."""
    return {
        "requirements": _package_rows(workspace, gathered),
        "installs": list(map(_install_row, gathered.installs)),
        "skipped_pythons": {each.python: each.skipped for each in gathered.resolutions if each.skipped},
    }


def _install_row(install: Install) -> dict[str, Any]:
    if install.error:
        status, pins = "failed", None
    else:
        status, pins = "passed", str(install.pins)
    return {"python": install.python, "status": status, "requirements": pins, "log": str(install.log)}


def _package_rows(workspace: Workspace, gathered: Gathered) -> list[dict[str, Any]]:
    rows, outlook = [], Outlook(workspace)
    for resolution in gathered.resolutions:
        for choice in resolution.choices:
            chosen = choice.candidate
            row: dict[str, Any] = {
                "name": chosen.name,
                "version": str(chosen.version),
                "python": resolution.python,
                "from": provenance(chosen, gathered.new_wheels),
                "wheel": chosen.wheel and chosen.wheel.filename,
                "index": chosen.file and chosen.file.index,
                "needed_by": list(dict.fromkeys(need.asker for need in choice.needs)),
                "is_fallback": is_fallback(chosen, resolution),
            }
            if row["from"] == "build":
                row["recipe"] = outlook.recipe(chosen.name)
                row["expected_seconds"] = outlook.seconds(chosen.name, resolution.python)
            rows.append(row)
    return sorted(rows, key=lambda row: str(row["name"]))
