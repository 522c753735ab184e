"""Time `build -r --dry-run` against `uv pip compile` on one local index: `nox -s bench -- resolve`.

Every package is pinned, has five releases, and needs three others. Both tools start with an empty cache.
"""

import hashlib
import random
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from cases import Timing, timed

from tests.support.index_servers import served_folder
from tests.support.upstream import write_files

SIZES = (300, 1000, 3000)


def write_index(folder: Path, size: int) -> None:
    """Only pages and metadata: neither tool reads a wheel."""
    chance = random.Random(size)
    for number in range(size):
        name, files = f"p{number}", {}
        needs = "".join(f"Requires-Dist: p{chance.randrange(size)}>=1\n" for _ in range(3))
        page = ""
        for version in range(1, 6):
            wheel = f"{name}-{version}-py3-none-any.whl"
            files[f"{wheel}.metadata"] = text = (
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
            )
            digest = hashlib.sha256(text.encode()).hexdigest()
            page += f'<a href="{wheel}#sha256={digest}" data-core-metadata="sha256={digest}">{wheel}</a>\n'
        write_files(folder / name, files | {"index.html": page})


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
            (folder / "requirements.txt").write_text("".join(f"p{number}==4\n" for number in range(size)))
            own, other = (Timing.of(partial(tool, folder, index), 3) for tool in (ours, uv))
            print(f"| {size} | {own} | {other} | {own.median / other.median:.1f} |", flush=True)


if __name__ == "__main__":
    main()
