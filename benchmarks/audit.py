"""`rvwheels audit` against `auditwheel show` on real wheels and tenfold ones, and `explain` on a 1 GB log."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.sources.download import download
from builder.sources.index.settings import configured_indexes
from builder.workspace import cache_folder

RELEASES = {"uv": "0.13.15", "cmake": "4.5.1"}
COMMAND = (
    "[{0}/99999] c++ -DNDEBUG -I/src/third_party/include -O3 -Werror=format -fPIC -o m{0}.o -c /src/m{0}.cc\n"
)


def measured(*arguments: str | Path, runs: int = 1) -> tuple[float, float]:
    """The least seconds and most megabytes of `python -m ARGUMENTS`."""
    seconds, megabytes = [], []
    for _ in range(runs):
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, arguments))} failed")
        seconds.append(time.perf_counter() - start)
        megabytes.append(usage.ru_maxrss * 1024 / 1e6)
    return min(seconds), max(megabytes)


def published(name: str, version: str) -> Path:
    file = next(
        file
        for file in configured_indexes().files(name)
        if str(file.version) == version and "manylinux" in file.filename and "riscv64" in file.filename
    )
    return download(cache_folder(), file.url, file.sha256)


def tenfold(wheel: Path, folder: Path) -> Path:
    """A sound wheel with ten copies of every file outside .dist-info."""
    target, rows = folder / wheel.name, []
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as copy:
        record = next(name for name in source.namelist() if name.endswith(".dist-info/RECORD"))
        for entry in source.infolist():
            if entry.is_dir() or entry.filename == record:
                continue
            with source.open(entry) as file:
                digest = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest())
            for number in range(1 if ".dist-info/" in entry.filename else 10):
                twin = zipfile.ZipInfo(f"copy{number}/{entry.filename}" if number else entry.filename)
                twin.external_attr, twin.compress_type = entry.external_attr, zipfile.ZIP_DEFLATED
                twin._compresslevel = 1
                # Piece by piece: a child's peak memory counts what this process held when it forked.
                with source.open(entry) as reader, copy.open(twin, "w") as writer:
                    shutil.copyfileobj(reader, writer)
                rows.append(f'"{twin.filename}",sha256={digest.decode().rstrip("=")},{entry.file_size}\n')
        copy.writestr(record, "".join(rows) + f"{record},,\n")
    return target


def main() -> None:
    print("| wheel | `auditwheel show` | `rvwheels audit` | ratio | memory | ten times the size | memory |")
    print("|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        for name, version in RELEASES.items():
            wheel = published(name, version)
            theirs, _ = measured("auditwheel", "show", wheel, runs=3)
            ours, memory = measured("builder", "audit", wheel, runs=3)
            large, large_memory = measured("builder", "audit", tenfold(wheel, Path(scratch)))
            print(
                f"| {name} {version} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f} | {memory:.0f} MB "
                f"| {large:.1f} s ({large / ours:.1f}x) | {large_memory:.0f} MB |"
            )
        log, block = Path(scratch, "log"), "".join(map(COMMAND.format, range(10_000)))
        with log.open("w") as file:
            file.writelines([block] * (10**9 // len(block)))
            file.write("a.c:1:10: fatal error: zlib.h: No such file or directory\n")
        seconds, memory = measured("builder", "explain", log)
    print(
        "\n| log | `rvwheels explain` | memory |\n|---|---|---|\n"
        f"| 1 GB | {seconds:.1f} s | {memory:.0f} MB |"
    )


if __name__ == "__main__":
    main()
