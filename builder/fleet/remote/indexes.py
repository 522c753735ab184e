"""The coordinator's choice of indexes, as a worker gets it. Folders of packages travel with it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from builder.disk import walked
from builder.sources.index.listing import is_on_the_web, local_path
from builder.sources.index.settings import fingerprint_of
from builder.sources.installers import InstallerSettings

_FOLDER = "indexes"
_OF_USE = (".tar.gz", ".zip", "-any.whl", "_riscv64.whl", ".html", ".metadata")


def travelling_files(settings: InstallerSettings) -> Iterator[tuple[Path, str]]:
    """Each file of a local index that a riscv64 build can use, and its place in the archive."""
    for address, place in _places(settings).items():
        root = local_path(address)
        folder = root if root.is_dir() else root.parent
        if not root.exists():
            continue
        for parent, subfolders, names in walked(folder):
            if address in settings.find_links or Path(parent) != folder:
                subfolders.clear()  # an index has one folder for each package, and find-links has none
            for file in (Path(parent, name) for name in names if name.endswith(_OF_USE)):
                yield file, f"{place}/{file.relative_to(folder)}"


def for_workers(settings: InstallerSettings) -> InstallerSettings:
    """Local addresses become relative to the unpacked archive. A worker keeps its own certificates."""
    places = _places(settings)

    def packed(address: str) -> str:
        if address not in places:
            return address
        path = local_path(address)
        return f"{places[address]}/{path.name}" if path.is_file() else places[address]

    sent = replace(settings, cert=None, client_cert=None, known_as=fingerprint_of(settings))
    return _with_addresses(sent, packed)


def unpacked_in(folder: Path, settings: InstallerSettings) -> InstallerSettings:
    return _with_addresses(
        settings, lambda address: address if is_on_the_web(address) else str(folder / address)
    )


def _places(settings: InstallerSettings) -> dict[str, str]:
    places: dict[str, str] = {}

    def note(address: str) -> str:
        if not is_on_the_web(address):
            places.setdefault(address, f"{_FOLDER}/{len(places)}")
        return address

    _with_addresses(settings, note)
    return places


def _with_addresses(settings: InstallerSettings, changed: Callable[[str], str]) -> InstallerSettings:
    return replace(
        settings,
        index_url=settings.index_url and changed(settings.index_url),
        extra_indexes=tuple(map(changed, settings.extra_indexes)),
        find_links=tuple(map(changed, settings.find_links)),
        uv_indexes=tuple(replace(index, url=changed(index.url)) for index in settings.uv_indexes),
        pins=tuple((name, changed(url)) for name, url in settings.pins),
        wheel_indexes=tuple(map(changed, settings.wheel_indexes)),
        outranked=tuple(map(changed, settings.outranked)),
    )
