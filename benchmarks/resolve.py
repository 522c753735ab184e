"""Time `build -r --dry-run` against `uv pip compile` on one local index: `nox -s bench -- resolve`.

Each package has five releases, and needs three others. All are pinned, but for two more whose newest releases
conflict. Both tools start with an empty cache.
"""

import hashlib
import random
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from cases import Timing, timed

from tests.support.index_servers import served_folder
from tests.support.upstream import write_files

SIZES = (300, 1000, 3000)


def write_project(index: Path, name: str, needs: Sequence[str]) -> None:
    """Only a page and metadata: neither tool reads a wheel."""
    files, page = {}, ""
    for version in range(1, 6):
        wheel = f"{name}-{version}-py3-none-any.whl"
        text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        text += "".join(f"Requires-Dist: {need}\n" for need in needs)
        files[f"{wheel}.metadata"] = text
        digest = hashlib.sha256(text.encode()).hexdigest()
        page += f'<a href="{wheel}#sha256={digest}" data-core-metadata="sha256={digest}">{wheel}</a>\n'
    write_files(index / name, files | {"index.html": page})


def write_index(index: Path, size: int) -> None:
    chance = random.Random(size)
    for number in range(size):
        write_project(index, f"p{number}", [f"p{chance.randrange(size)}>=1" for _ in range(3)])
    write_project(index, "early", [])
    write_project(index, "late", ["early<3", "p0"])


def ours(folder: Path, index: str) -> float:
    command = ["build", "-r", "requirements.txt", "--dry-run", "--image=debian", "--python=cp313"]
    env = {"RVWHEELS_INDEX_URL": index, "RVWHEELS_CACHE": mkdtemp(dir=folder)}
    return timed([sys.executable, "-m", "builder", *command], folder, env)


def uv(folder: Path, index: str) -> float:
    command = ["pip", "compile", "requirements.txt", "--no-cache", "--no-build", f"--default-index={index}"]
    return timed([sys.executable, "-m", "uv", *command], folder)


def main() -> None:
    for size in map(int, sys.argv[1:]) if sys.argv[1:] else SIZES:
        with TemporaryDirectory() as scratch, served_folder(Path(scratch, "index")) as index:
            folder = Path(scratch)
            write_index(folder / "index", size)
            pins = [f"p{number}==4" for number in range(size)]
            (folder / "requirements.txt").write_text("\n".join([*pins, "early", "late"]))
            own, other = (Timing.of(partial(tool, folder, index), 3) for tool in (ours, uv))
            print(f"| {size} | {own} | {other} | {own.median / other.median:.1f} |", flush=True)


if __name__ == "__main__":
    main()
