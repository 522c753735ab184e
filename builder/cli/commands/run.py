from typing import Annotated

import typer

from builder.cli.options import AccelOption, ImageOption, YesFlag, accel_of, engine_for
from builder.cli.terminal import JsonFlag, note, print_json, workspace_of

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
    network: Annotated[bool, typer.Option("--network", help="Give it the host's network.")] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a command in the build container, in the current folder."""
    from pathlib import Path

    from builder.containers.interactive import run_in_folder
    from builder.pipeline.plan import Options

    workspace = workspace_of(context)
    name = image or workspace.settings.image
    pythons = Options(pythons=(python,) if python else ()).pythons
    with engine_for(workspace, yes, name) as engine:
        from builder.containers.images.prepare import prepare_named
        from builder.containers.images.pythons import with_pythons
        from builder.containers.images.updates import updated
        from builder.containers.twin.toolchain import get_toolchain

        prepared = with_pythons(engine, prepare_named(engine, name, workspace.settings), pythons)
        prepared = updated(engine, prepared)
        toolchain = get_toolchain(engine, prepared, accel_of(accel) or workspace.settings.accel)
        if toolchain.acceleration.note:
            note(f"the compiler is {toolchain.acceleration.used}: {toolchain.acceleration.note}")
        code = run_in_folder(
            engine,
            prepared,
            toolchain,
            Path.cwd(),
            words or ["bash"],
            python,
            network=network,
            stdout=2 if as_json else 1,
        )
    if as_json:
        print_json({"exit_code": code, "acceleration": toolchain.acceleration.used})
    raise typer.Exit(code)
