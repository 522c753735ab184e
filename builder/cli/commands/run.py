from pathlib import Path
from typing import Annotated

import typer

from builder.cli.options import AccelOption, ImageOption, YesFlag, accel_of, engine_for
from builder.cli.terminal import JsonFlag, print_json, workspace_of

CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    context: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="-- CMD", help="The command to run. Default: a shell.")
    ] = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    python: Annotated[
        str | None, typer.Option("--python", metavar="PYTHON", help="The interpreter to find as `python`.")
    ] = None,
    install: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Start with this wheel installed, or a folder made by `build -r`."),
    ] = None,
    network: Annotated[bool, typer.Option("--network", help="Give it the host's network.")] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a command in the build container, in the current folder."""
    from builder.dispatch.shell import ShellRequest, run_shell
    from builder.pipeline.plan import Options

    workspace = workspace_of(context)
    options = Options(pythons=(python,) if python else ())
    request = ShellRequest(
        command=words or ["bash"],
        image=image or workspace.settings.image,
        accel=accel_of(accel) or workspace.settings.accel,
        python=next(iter(options.pythons), None),
        install=install and install.absolute(),
        network=network,
        stdout=2 if as_json else 1,
    )
    request.possible_pythons()  # a wrong path shows before an engine is asked for
    with engine_for(workspace, yes, request.image) as engine:
        code, acceleration = run_shell(workspace, engine, request)
    if as_json:
        print_json({"exit_code": code, "acceleration": acceleration})
    raise typer.Exit(code)
