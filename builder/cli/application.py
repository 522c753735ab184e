"""Showing `build -r`: where each package comes from, and how to install the result."""

import shlex
from typing import Any

from builder.cli.terminal import note, print_table, say, shown
from builder.dispatch.application.gathering import Gathered, Install
from builder.dispatch.application.resolving import provenance

_LOG_LINES = 8


def print_packages(forecast: Gathered, as_json: bool) -> None:
    pythons: dict[tuple[str, str, str], list[str]] = {}
    for row in _package_rows(forecast):
        pythons.setdefault((row["name"], row["version"], row["from"]), []).append(row["python"])
    if pythons:
        cells = [[*package, " ".join(its_pythons)] for package, its_pythons in pythons.items()]
        print_table(["package", "version", "from", "python"], cells, as_json)
    elif not any(resolution.problems for resolution in forecast.resolutions):
        note("no requirement applies to riscv64")
    for text in forecast.remarks:
        note(text)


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


def document_of(gathered: Gathered) -> dict[str, Any]:
    """The keys that `-r` adds to the JSON."""
    return {"requirements": _package_rows(gathered), "installs": list(map(_install_row, gathered.installs))}


def _install_row(install: Install) -> dict[str, Any]:
    if install.error:
        status, pins = "failed", None
    else:
        status, pins = "passed", str(install.pins)
    return {"python": install.python, "status": status, "requirements": pins, "log": str(install.log)}


def _package_rows(gathered: Gathered) -> list[dict[str, Any]]:
    rows = []
    for resolution in gathered.resolutions:
        for choice in resolution.choices:
            chosen = choice.candidate
            rows.append(
                {
                    "name": chosen.name,
                    "version": str(chosen.version),
                    "python": resolution.python,
                    "from": provenance(chosen, gathered.new_wheels),
                    "wheel": chosen.wheel and chosen.wheel.filename,
                }
            )
    return sorted(rows, key=lambda row: str(row["name"]))
