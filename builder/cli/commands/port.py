from typing import Annotated

import typer

from builder.cli.options import (
    AccelOption,
    ImageOption,
    PythonsOption,
    YesFlag,
    accel_of,
    consent,
    pythons_of,
)
from builder.cli.terminal import JsonFlag, print_json, say, shown, workspace_of


def command(
    context: typer.Context,
    names: Annotated[
        list[str], typer.Argument(metavar="NAME", help="A package; NAME==VERSION for an older one.")
    ],
    write: Annotated[bool, typer.Option("--write", help="Edit a recipe that exists and fails.")] = False,
    python: PythonsOption = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. Default: all.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Build again, even if the wheel is cached.")] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Work out a package's recipe by building it, and write it to recipes/."""
    from builder.authoring.porting import PortedPackage, port_package, with_image_to_port
    from builder.cli.progress import Progress
    from builder.dispatch.dispatcher import open_dispatch
    from builder.pipeline.plan import Options
    from builder.spec import parse_spec

    workspace, specs = workspace_of(context), dict.fromkeys(map(parse_spec, names))
    options = Options(pythons_of(python), image, accel_of(accel), cores=jobs, force=force)
    done: list[PortedPackage] = []
    try:
        with (
            Progress(workspace=workspace) as progress,
            open_dispatch(workspace, options, progress, consent(yes)) as opened,
        ):
            run = with_image_to_port(opened, specs)
            done.extend(port_package(run, spec, write=write) for spec in specs)
    finally:
        for each in done:
            head = " ".join(filter(None, [each.name, each.version])) + f": {each.status}"
            if each.status == "ported" and each.recipe:
                action = "wrote" if not each.edit else "edited" if write else "--write makes this edit to"
                head += f"; {action} {shown(each.recipe)}"
            # The failure of a build has been told in full as it happened.
            is_told = each.status == "stuck" and each.attempts
            say(head + (f"; {each.reason}" if each.reason and not is_told else ""), as_json)
            if each.edit:
                say(each.edit, as_json, verbatim=True)
    if as_json:
        fields = ("name", "version", "status", "attempts", "recipe", "reason", "edit")
        print_json({"packages": [{name: getattr(each, name) for name in fields} for each in done]})
    raise typer.Exit(min((each.exit_code for each in done if each.exit_code), default=0))
