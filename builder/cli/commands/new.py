from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, shown, workspace_of


def command(
    context: typer.Context,
    spec: Annotated[str, typer.Argument(metavar="NAME", help="The package; NAME==GLOB pins other versions.")],
    as_json: JsonFlag = False,
) -> None:
    """Write a recipe for the newest sdist of a package on the index."""
    from builder.authoring.new import write_starter
    from builder.spec import parse_spec

    starter = write_starter(parse_spec(spec), workspace_of(context))
    if starter.path:
        say(f"wrote {shown(starter.path)}: {starter.name} {', '.join(starter.versions)}", as_json)
    for text in starter.notes:
        if starter.path:
            note(f"note: {text}")
        else:
            say(text, as_json)
    if as_json:
        print_json(vars(starter) | {"needs_build": starter.path is not None})
