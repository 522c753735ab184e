"""An entry of the cache as a tar stream, for a saved image or another machine."""

import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

_CHUNK = 1 << 20


def pack_folder(folder: Path, stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", bufsize=_CHUNK) as tar:
        tar.add(folder, ".")


def unpack_folder(stream: IO[bytes], folder: Path) -> None:
    """Entries hold links to paths in the container. They are made last, so nothing is written through one."""

    def inside(text: str) -> Path:
        path = PurePosixPath(text)
        if path.is_absolute() or ".." in path.parts or any(folder / up in links for up in path.parents):
            raise tarfile.TarError(f'"{text}" lies outside its folder')
        return folder / path

    links: dict[Path, tarfile.TarInfo] = {}
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
        for info in tar:
            path = inside(info.name)
            if info.isdir():
                path.mkdir(exist_ok=True)
            elif info.issym():
                links[path] = info
            elif info.islnk():
                path.hardlink_to(inside(info.linkname))
            elif content := tar.extractfile(info):
                with path.open("wb") as target:
                    shutil.copyfileobj(content, target, 1 << 16)
                path.chmod(info.mode & 0o755)
                os.utime(path, (info.mtime, info.mtime))  # bytecode is valid for one time of its source
    for info in links.values():
        inside(info.name).symlink_to(info.linkname)
