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
        str | None,
        typer.Option(
            metavar="REF",
            help="List only recipes and patches that changed since the branch left REF, committed or not.",
        ),
    ] = None,
    skip: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Leave out the first N jobs, since at most 256 are listed."),
    ] = 0,
    only: Annotated[str | None, typer.Option(metavar="SPEC", help="List only these versions.")] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Also list versions that have failed and not changed since.")
    ] = False,
    keep_going: Annotated[
        bool,
        typer.Option(
            "--keep-going",
            help="Continue with the other packages if a recipe or ledger is broken. The exit code is then 1.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List what is not released yet, as a CI matrix in JSON."""
    import json
    import os
    from dataclasses import asdict

    from builder.cli.actions import write_outputs
    from builder.release.matrix import MAX_JOBS, changes_since, first_jobs, plan_matrix, versions_of
    from builder.spec import parse_spec

    workspace = workspace_of(context)
    changes = None if changed_since is None else changes_since(workspace, changed_since)
    matrix = plan_matrix(
        workspace,
        [parse_spec(text) for text in specs or ()],
        changes,
        only=None if only is None else parse_spec(only),
        retry=retry,
        keep_going=keep_going,
    )
    jobs = first_jobs(matrix.jobs[skip:])
    deferred = len(matrix.jobs[skip:]) - len(jobs)
    for problem in matrix.problems:
        note(f"error: {problem.message}" + (f"\nhint: {problem.hint}" if problem.hint else ""))
    if matrix.deprecated:
        note(f"left out as deprecated, unless a SPEC names them: {', '.join(matrix.deprecated)}")
    if matrix.failed:
        lines = "".join(f"\n  {' '.join(line.split())}" for line in matrix.failed)
        note(f"left out as failed, until their inputs change, a SPEC names them or --retry is given:{lines}")
    if deferred:
        note(
            f"warning: a matrix holds at most {MAX_JOBS} jobs, so {deferred} more builds are left out. "
            f"They are listed once these are released, or with --skip {skip + len(jobs)}"
        )
    document = {"include": [asdict(job) for job in jobs]}
    if os.environ.get("GITHUB_OUTPUT"):
        outputs = {"matrix": document, "versions": versions_of(workspace, jobs), "empty": not jobs}
        write_outputs({name: json.dumps(value) for name, value in (outputs | {"deferred": deferred}).items()})
    print_json(document)
    raise typer.Exit(1 if matrix.problems else 0)
