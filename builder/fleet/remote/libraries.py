"""Built libraries on their way between the coordinator's cache and a worker's."""

import io
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

from builder.cache import folder_once
from builder.errors import NotReadyError
from builder.record import LibraryInputs
from builder.store.folders import pack_folder, unpack_folder
from builder.store.libraries import entries_of, libraries_folder


def pack_libraries(
    cache: Path, libraries: Iterable[LibraryInputs], without: Collection[str] = ()
) -> dict[str, bytes]:
    """Each entry by its name. Only a worker can tell which of a library's platforms it has."""
    packed = {}
    for entry in entries_of(cache, libraries):
        if entry.name not in without:
            pack_folder(entry, stream := io.BytesIO())
            packed[entry.name] = stream.getvalue()
    return packed


def unpack_libraries(cache: Path, packed: Mapping[str, bytes]) -> None:
    for name, content in packed.items():
        if not re.fullmatch(r"[^\W_][\w.!+-]*", name):
            raise NotReadyError(f'another machine sent a library named "{name}"')
        folder_once(libraries_folder(cache) / name, partial(unpack_folder, io.BytesIO(content)))
