from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.options import AccelOption, PythonsOption, YesFlag, accel_of, engine_for, pythons_of
from builder.cli.terminal import JsonFlag, note, print_json, print_table, say, workspace_of

if TYPE_CHECKING:
    from builder.containers.images.saved import SavedImage

group = typer.Typer(help="Prepare, save, load, list and prune images.", no_args_is_help=True)

ImageArgument = Annotated[
    str,
    typer.Argument(metavar="IMAGE", help="The container image: auto, manylinux, debian or an OCI reference."),
]


@group.command()
def prepare(
    context: typer.Context,
    name: ImageArgument,
    python: PythonsOption = None,
    accel: AccelOption = None,
    force: Annotated[bool, typer.Option("--force", help="Build or pull it again.")] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Build or pull an image, take its security updates, and check its twin compiler."""
    from dataclasses import replace

    from builder.containers.images.prepare import prepare_named
    from builder.containers.images.pythons import with_pythons
    from builder.containers.images.updates import updated
    from builder.containers.twin.toolchain import get_toolchain
    from builder.pythons import oldest_first
    from builder.store.entries import NoteEntry, Store

    workspace = workspace_of(context)
    wanted = _pythons_for(name, python)
    with engine_for(workspace, yes, name) as engine:
        if force:
            Store(workspace.cache).forget_all(NoteEntry.PLATFORM)
        base = prepare_named(engine, name, workspace.settings, refresh=force)
        Store(workspace.cache).forget_all(NoteEntry.PULL)
        image = with_pythons(engine, base, wanted)
        newest = updated(engine, replace(image, updating="now") if force else image)
        acceleration = get_toolchain(engine, newest, accel_of(accel) or workspace.settings.accel).acceleration
        # A private service ends with this command; its images stay in Podman's own storage.
        host = None if engine.private else engine.host
    pythons = oldest_first(image.facts.pythons)
    updates = newest.reference if newest.id != image.id else None
    say(f"{image.reference} is ready, with {', '.join(pythons)}", as_json)
    if updates:
        say(f"its updates are in {updates}", as_json)
    say(f"compiler: {acceleration.used}" + (f" ({acceleration.note})" if acceleration.note else ""), as_json)
    if as_json:
        digest = image.digest if image.reference == base.reference else image.id
        facts = {"reference": image.reference, "digest": digest, "pythons": pythons, "docker_host": host}
        print_json(facts | {"acceleration": acceleration.used, "updates": updates})


def _pythons_for(image: str, given: list[str] | None) -> tuple[str, ...]:
    from builder.errors import InputError
    from builder.image_kinds import kind_of
    from builder.pipeline.plan import Options

    wanted = Options(pythons=pythons_of(given)).pythons
    for problem in filter(None, (kind_of(image).python_problem(each) for each in wanted)):
        raise InputError(f"--python: {problem}")
    return wanted


@group.command()
def save(
    context: typer.Context,
    name: ImageArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False, help="The file to write.")],
    python: PythonsOption = None,
    accel: AccelOption = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write an image with its layers, twins and libraries to a file, preparing it first if need be."""
    from builder.containers.images.prepare import prepare_named
    from builder.containers.images.pythons import with_pythons
    from builder.containers.images.saved import save_image
    from builder.containers.images.updates import updated

    workspace = workspace_of(context)
    wanted = _pythons_for(name, python)
    with engine_for(workspace, yes, name) as engine:
        image = prepare_named(engine, name, workspace.settings)
        updated(engine, with_pythons(engine, image, wanted))
        saved = save_image(
            engine,
            image,
            accel_of(accel) or workspace.settings.accel,
            file,
            with_vm=workspace.settings.test_machine == "vm",
        )
    _report(f"saved {saved.reference} in", saved, file, as_json)


@group.command()
def load(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `image save` wrote.")],
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Take an image with its layers, twins and libraries from a file. Needs no network."""
    import platform

    from builder.containers.images.names import reference_of
    from builder.containers.images.saved import load_image, read_saved
    from builder.store.entries import NoteEntry, Store

    workspace, saved = workspace_of(context), read_saved(file)
    if (current := reference_of(saved.name, workspace.settings)) != saved.reference:
        note(f"warning: {saved.name} now means {current}, so builds will not use {saved.reference}")
    if saved.twins and saved.machine != platform.machine():
        note(f"warning: the twins in {file} are for {saved.machine}, and are left out")
    with engine_for(workspace, yes) as engine:
        Store(workspace.cache).forget_all(NoteEntry.PLATFORM)
        load_image(engine, saved, file)
    _report(f"loaded {saved.reference} from", saved, file, as_json)


def _report(done: str, saved: "SavedImage", file: Path, as_json: bool) -> None:
    size, layers = file.stat().st_size, list(saved.images)[1:]
    say(f"{done} {file} ({size / 1e6:.0f} MB; layers: {len(layers)}, twins: {len(saved.twins)})", as_json)
    if as_json:
        facts = {"reference": saved.reference, "file": str(file), "size": size}
        print_json(facts | {"layers": layers, "twins": saved.twins, "libraries": saved.libraries})


@group.command("list")
def list_(context: typer.Context, yes: YesFlag = False, as_json: JsonFlag = False) -> None:
    """List the images, layers and libraries that are prepared."""
    from datetime import UTC, datetime

    from builder.containers.images.inventory import list_images
    from builder.containers.images.names import reference_of
    from builder.store.libraries import MANIFEST, built_libraries
    from builder.store.pruning import size_of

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
    libraries = [library.folder for library in built_libraries(workspace.cache)]
    for folder in libraries:
        created = datetime.fromtimestamp((folder / MANIFEST).stat().st_mtime, UTC)
        rows.append(["library", folder.name, f"{created:%Y-%m-%d %H:%M}", f"{size_of(folder) / 1e6:.0f} MB"])
    print_table(["kind", "reference", "created", "size"], rows, as_json)
    if as_json:
        print_json({"images": list(map(vars, images)), "libraries": [folder.name for folder in libraries]})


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
