from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.terminal import JsonFlag, workspace_of
from builder.errors import FailedError, InputError

if TYPE_CHECKING:
    from builder.record import Finding, WheelDifference
    from builder.wheel.comparison import Outline


def command(
    context: typer.Context,
    wheels: Annotated[list[Path], typer.Argument(metavar="WHEEL", help="Wheels, built anywhere.")],
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="WHEEL",
            help="The wheel to compare with. Default: upstream's x86_64 wheel of that version.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find what a wheel lacks that upstream's own Linux wheel has."""
    from builder.cli.findings import report_findings
    from builder.recipe.model import Audit
    from builder.sources.index.settings import configured_indexes
    from builder.sources.index.upstream import release_of
    from builder.wheel.audit import recipe_for
    from builder.wheel.comparison import compare
    from builder.wheel.upstream_rules import upstream_findings

    workspace = workspace_of(context)
    given = _outline(to) if to else None

    def differences(ours: "Outline") -> "tuple[WheelDifference, ...]":
        if given:
            return compare(ours, given)
        name, indexes = ours.name, configured_indexes(workspace.settings.extra_indexes)
        python = name.abi if name.abi.startswith("cp") else name.python
        release = release_of(indexes, name.distribution, name.version)
        theirs = release.outline_for(workspace.cache, python)
        if theirs is None:
            raise InputError(
                f"{name.filename}: upstream has no manylinux wheel of {name.distribution} {name.version}",
                "name a wheel with --to",
            )
        return release.differences_of(ours, theirs, workspace.cache, python)

    def examine(wheel: Path) -> "tuple[Finding, ...]":
        recipe = recipe_for(wheel, workspace.recipes)
        found = differences(_outline(wheel))
        return tuple(upstream_findings(wheel.name, found, recipe.audit if recipe else Audit()))

    report_findings(wheels, examine, as_json)


def _outline(wheel: Path) -> "Outline":
    from builder.wheel.comparison import outline_of

    try:
        return outline_of(wheel)
    except OSError as error:
        raise InputError(f"{wheel}: {error.strerror}") from error
    except FailedError as error:  # the fault of a build, but here of the input
        raise InputError(error.message) from error
