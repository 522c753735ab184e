"""A prepared image, its layers, twins and libraries as one file, for CI caches and offline machines.

The file is a zip, whose checksums show damage. It is not compressed: a CI cache does that itself, and faster.
"""

import platform
import tarfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from builder import __version__
from builder.cache import folder_once
from builder.containers.engine.client import Engine
from builder.containers.facts import Image
from builder.containers.images.inventory import layers_on
from builder.containers.images.prepare import loaded_name
from builder.containers.images.store import with_layer
from builder.containers.twin.python import objection_to
from builder.containers.twin.toolchain import ccache_tools, get_toolchain, host_python
from builder.containers.vm.boot import get_kernel, get_qemu
from builder.disk import listed, replacing
from builder.errors import InputError, NotReadyError
from builder.pythons import is_free_threaded, minor_of
from builder.sources.debian import VERSION_NOTE
from builder.store.folders import pack_folder, unpack_folder
from builder.store.libraries import DEBIAN_NOTE, built_libraries, libraries_folder
from builder.workspace import Accel

_CONTENTS = "rvwheels-image.json"
_IMAGES = "images.tar"
_CHUNK = 1 << 20
_EntryName = Annotated[str, StringConstraints(pattern=r"^\w[\w.!+-]*$")]


class SavedImage(BaseModel):
    """What a file holds."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    rvwheels: str = __version__
    machine: str
    """The host's CPU that the twins are for."""
    name: str
    reference: str
    images: dict[str, str]
    """The id of the image and of each layer, by its name in the engine."""
    twins: tuple[_EntryName, ...]
    libraries: tuple[_EntryName, ...] = ()
    """Entries of the cache's folders of these names."""

    @property
    def entries(self) -> list[str]:
        """By their path in the cache."""
        return [*(f"twins/{name}" for name in self.twins), *(f"libraries/{name}" for name in self.libraries)]


def save_image(engine: Engine, image: Image, accel: Accel, file: Path, *, with_vm: bool) -> SavedImage:
    layers = layers_on(engine, image.id)
    layered = [with_layer(engine, image, name, layer_id) for name, layer_id in layers.items()]
    twins = sorted({name for each in (image, *layered) for name in _twins_of(engine, each, accel)})
    if with_vm:
        twins += [get(engine.cache, engine.say).folder.name for get in (get_qemu, get_kernel)]
    with _named_for_saving(engine, image) as name:
        saved = SavedImage(
            machine=platform.machine(),
            name=image.name,
            reference=image.reference,
            images={name: image.id, **layers},
            twins=tuple(twins),
            libraries=tuple(_libraries_of(engine.cache, image)),
        )
        write_saved(engine, saved, file)
    return saved


def _libraries_of(cache: Path, image: Image) -> list[str]:
    """With what Debian's archive said of their sources, since a machine without a network cannot ask."""
    built = [each.folder for each in built_libraries(cache) if each.manifest.image == image.digest]
    notes = listed(libraries_folder(cache), f"{DEBIAN_NOTE}*")
    return [folder.name for folder in (*built, *notes)]


def _twins_of(engine: Engine, image: Image, accel: Accel) -> set[str]:
    """Getting them makes those that no build has needed yet."""
    toolchain, home = get_toolchain(engine, image, accel), engine.cache / "twins"
    used = [*(mount.source for mount in toolchain.twin_mounts), *home.glob(f"{VERSION_NOTE}*")]
    used += [ccache.folder] if (ccache := ccache_tools(engine, toolchain)) else []
    for python in image.facts.pythons:
        if host := host_python(engine, toolchain, minor_of(python)):
            used += [mount.source for mount in host.mounts]
            if toolchain.acceleration.twin and not is_free_threaded(python):
                objection_to(host, engine, image, python, exact=toolchain.acceleration.used == "exact")
                used += home.glob(f"{python}-check-*")
    return {path.relative_to(home).parts[0] for path in used if path.is_relative_to(home)}


@contextmanager
def _named_for_saving(engine: Engine, image: Image) -> Iterator[str]:
    """An engine's archive keeps no registry digest, so a pulled image travels under a name that holds it."""
    name = image.reference if image.kind.is_built_in else loaded_name(image.reference, image.digest)
    with ExitStack() as stack:
        if engine.image_id(name) is None:
            engine.api.tag(image.id, *name.rsplit(":", 1))
            stack.callback(engine.api.remove_image, name)
        yield name


def write_saved(engine: Engine, saved: SavedImage, file: Path) -> None:
    engine.say(f"writing {file}")
    with replacing(file) as unfinished, zipfile.ZipFile(unfinished, "w") as archive:
        archive.writestr(_CONTENTS, saved.model_dump_json(indent=2))
        # The SDK saves one image at a time, which would repeat the base for each layer.
        address = f"{engine.api.base_url}/v{engine.api.api_version}/images/get"
        with engine.api.get(address, params={"names": list(saved.images)}, stream=True) as response:
            if not response.ok:
                raise NotReadyError(f"the engine cannot save {saved.reference}: {response.text.strip()}")
            with archive.open(_IMAGES, "w", force_zip64=True) as member:
                member.writelines(response.iter_content(_CHUNK))
        for entry in saved.entries:
            with archive.open(f"{entry}.tar", "w", force_zip64=True) as member:
                pack_folder(engine.cache / entry, member)


def read_saved(file: Path) -> SavedImage:
    with _opened(file) as archive:
        return SavedImage.model_validate_json(archive.read(_CONTENTS))


def load_image(engine: Engine, saved: SavedImage, file: Path) -> None:
    """What the engine or the cache has already is left as it is. Twins for another CPU are left out."""
    with ThreadPoolExecutor(1) as pool:
        entries = pool.submit(_load_entries, engine.cache, saved, file)
        if any(engine.image_id(name) != image_id for name, image_id in saved.images.items()):
            with _opened(file) as archive, archive.open(_IMAGES) as member:
                for event in engine.api.load_image(iter(partial(member.read, _CHUNK), b"")):
                    if "error" in event:
                        raise NotReadyError(f"the engine cannot load {file}: {event['error']}")
        entries.result()


def _load_entries(cache: Path, saved: SavedImage, file: Path) -> None:
    if saved.machine != platform.machine():
        saved = saved.model_copy(update={"twins": ()})
    with _opened(file) as archive:
        for entry in saved.entries:
            folder_once(cache / entry, partial(_unpack, archive, f"{entry}.tar"))


def _unpack(archive: zipfile.ZipFile, name: str, folder: Path) -> None:
    with archive.open(name) as member:
        unpack_folder(member, folder)
        member.read()  # the checksum is compared at the member's end, which tarfile need not reach


@contextmanager
def _opened(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        stream = file.open("rb")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}", "`rvwheels image save` writes such a file") from None
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            yield archive
    except ValidationError as error:
        raise InputError(
            f"{file} was saved in a form that this rvwheels does not know", "save it again"
        ) from error
    except (zipfile.BadZipFile, tarfile.TarError, KeyError, EOFError) as error:
        cause = error.args[0] if error.args else "it is cut short"
        raise InputError(
            f"{file} is not a whole file from `rvwheels image save`: {cause}",
            "copy or save it again, and decompress it if it is compressed",
        ) from error
