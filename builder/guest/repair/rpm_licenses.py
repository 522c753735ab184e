"""Get the licence of an rpm package that installed none: `rpm_licenses.py NAME VERSION DNF…`.

It is among the package's documents, which the image left out, or else at the top of its source archive.
The texts are left in the folder `texts`. Nothing that is downloaded is installed or run.
"""

from __future__ import annotations

import io
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

LICENSE_LIKE = re.compile(r"(?i)(licen[cs]e|copying|copyright|notice)[\w.+-]*")


def files_in(content: bytes) -> Iterator[tuple[PurePosixPath, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield PurePosixPath(member.name), file.read()


def downloaded(command: list[str]) -> Iterator[tuple[PurePosixPath, bytes]]:
    with TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, check=False)
        for package in sorted(Path(folder).glob("*.rpm"))[:1]:
            with package.open("rb") as file:
                yield from files_in(subprocess.check_output(["rpm2archive", "-"], stdin=file))


def texts_of(download: list[str]) -> dict[str, bytes]:
    found = {path.name: text for path, text in downloaded(download) if LICENSE_LIKE.fullmatch(path.name)}
    return found or {
        path.name: text
        for archive, content in downloaded([*download, "--source"])
        if re.search(r"\.(tar\.(gz|bz2|xz)|tgz)$", archive.name)
        for path, text in files_in(content)
        if len(path.parts) == 2 and LICENSE_LIKE.fullmatch(path.name)
    }


def main(name: str, version: str, *dnf: str) -> None:
    # Repositories drop old versions, and the image's may be one.
    texts = texts_of([*dnf, "download", f"{name}-{version}"]) or texts_of([*dnf, "download", name])
    Path("texts").mkdir()
    for filename, text in texts.items():
        Path("texts", filename).write_bytes(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
