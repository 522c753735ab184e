"""Handing .deb files to an emulated dpkg, with the slow part, decompression, done by the host."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builder.errors import NotReadyError


def stage_debs(debs: Sequence[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda deb: _store_uncompressed(deb, folder / deb.name), debs))


def _store_uncompressed(deb: Path, target: Path) -> None:
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": _read(deb, "--ctrl-tarfile"),
        "data.tar": _read(deb, "--fsys-tarfile"),
    }
    with target.open("wb") as file:
        file.write(b"!<arch>\n")
        for name, content in members.items():
            file.write(f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n".encode())
            file.write(content)
            file.write(b"\n" * (len(content) % 2))


def _read(deb: Path, part: str) -> bytes:
    done = subprocess.run(["dpkg-deb", part, deb], capture_output=True, check=False)
    if done.returncode:
        deb.unlink()
        raise NotReadyError(f"{deb.name} was damaged in the cache", "run the command again")
    return done.stdout
