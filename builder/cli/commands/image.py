from typing import Annotated

import typer

from builder.cli.options import AccelOption, PythonsOption, YesFlag, accel_of, engine_for, pythons_of
from builder.cli.terminal import JsonFlag, print_json, print_table, say, workspace_of

group = typer.Typer(help="Prepare, list and prune images.", no_args_is_help=True)


@group.command()
def prepare(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="IMAGE", help="manylinux, debian or an OCI reference.")],
    python: PythonsOption = None,
    accel: AccelOption = None,
    force: Annotated[bool, typer.Option("--force", help="Build or pull it again.")] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Build or pull an image, and check its twin compiler."""
    from builder.containers.images.layers import with_pythons
    from builder.containers.images.names import reference_of
    from builder.containers.images.prepare import prepare_image
    from builder.containers.twin.toolchain import get_toolchain
    from builder.errors import InputError
    from builder.pipeline.plan import Options
    from builder.pipeline.results import forget_platforms
    from builder.pythons import oldest_first, python_problem

    workspace = workspace_of(context)
    reference = reference_of(name, workspace.settings)
    wanted = Options(pythons=pythons_of(python)).pythons
    for problem in filter(None, (python_problem(name, each) for each in wanted)):
        raise InputError(f"--python: {problem}")
    with engine_for(workspace, yes, name) as engine:
        if force:
            forget_platforms(workspace.cache)
        image = with_pythons(engine, prepare_image(engine, name, reference, refresh=force), wanted)
        acceleration = get_toolchain(engine, image, accel_of(accel) or workspace.settings.accel).acceleration
        # A private service ends with this command; its images stay in Podman's own storage.
        host = None if engine.private else engine.host
    pythons = oldest_first(image.facts.pythons)
    say(f"{image.reference} is ready, with {', '.join(pythons)}", as_json)
    say(f"compiler: {acceleration.used}" + (f" ({acceleration.note})" if acceleration.note else ""), as_json)
    if as_json:
        digest = image.digest if image.reference == reference else image.id
        facts = {"reference": image.reference, "digest": digest, "pythons": pythons, "docker_host": host}
        print_json(facts | {"acceleration": acceleration.used})


@group.command("list")
def list_(context: typer.Context, yes: YesFlag = False, as_json: JsonFlag = False) -> None:
    """List the images and layers that are prepared."""
    from datetime import UTC, datetime

    from builder.containers.images.inventory import list_images
    from builder.containers.images.names import reference_of

    workspace = workspace_of(context)
    with engine_for(workspace, yes) as engine:
        images = list_images(engine, reference_of("manylinux", workspace.settings))
    rows = [
        [
            image.kind,
            image.reference,
            f"{datetime.fromtimestamp(image.created, UTC):%Y-%m-%d %H:%M}",
            f"{image.size / 1e6:.0f} MB",
        ]
        for image in images
    ]
    print_table(["kind", "reference", "created", "size"], rows, as_json)
    if as_json:
        print_json({"images": [vars(image) for image in images]})


@group.command()
def prune(
    context: typer.Context,
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="How many images, and layers, to keep.")],
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove older images that rvwheels made, and none that is in use."""
    from builder.containers.images.inventory import list_images, prune_images, require_no_other_run
    from builder.containers.images.names import reference_of

    workspace = workspace_of(context)
    with engine_for(workspace, yes) as engine:
        require_no_other_run(engine)
        images = list_images(engine, reference_of("manylinux", workspace.settings))
        removed = prune_images(engine, images, keep, reference_of("debian", workspace.settings))
    say("\n".join(f"removed {image.reference}" for image in removed) or "nothing to remove", as_json)
    if as_json:
        print_json({"removed": [image.reference for image in removed]})
