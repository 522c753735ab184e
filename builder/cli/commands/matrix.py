from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, workspace_of


def command(
    context: typer.Context,
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="SPEC", help="NAME, or NAME==GLOB to rebuild released versions too."),
    ] = None,
    changed_since: Annotated[
        str | None, typer.Option(metavar="REF", help="Only recipes and patches that changed since REF.")
    ] = None,
    skip: Annotated[
        int, typer.Option(min=0, metavar="N", help="Leave out the first N builds, to reach those after 256.")
    ] = 0,
    as_json: JsonFlag = False,
) -> None:
    """List what is not released yet, as a CI matrix in JSON."""
    import json
    from dataclasses import asdict

    from builder.cli.actions import write_outputs
    from builder.release.matrix import MAX_JOBS, changes_since, plan_matrix
    from builder.spec import parse_spec

    workspace = workspace_of(context)
    changes = None if changed_since is None else changes_since(workspace.root, changed_since)
    matrix = plan_matrix(workspace, [parse_spec(text) for text in specs or ()], changes)
    jobs, deferred = matrix.jobs[skip : skip + MAX_JOBS], len(matrix.jobs[skip + MAX_JOBS :])
    if matrix.deprecated:
        note(f"left out as deprecated, unless a SPEC names them: {', '.join(matrix.deprecated)}")
    if deferred:
        note(
            f"warning: a matrix holds at most {MAX_JOBS} jobs, so {deferred} more builds are left out. "
            f"They are listed once these are released, or with --skip {skip + MAX_JOBS}"
        )
    document = {"include": [asdict(job) for job in jobs]}
    write_outputs({"matrix": json.dumps(document), "empty": json.dumps(not jobs), "deferred": str(deferred)})
    print_json(document)
