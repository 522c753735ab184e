"""Giving a wheel other tags before it is repaired."""

import zipfile
from dataclasses import replace
from pathlib import Path

from builder.errors import FailedError
from builder.wheel.rewrite import open_wheel, write_wheel


def retag(
    wheel: Path,
    out_dir: Path,
    *,
    python: str | None = None,
    abi: str | None = None,
    platform: str | None = None,
) -> Path:
    """Write an uncompressed copy to `out_dir`. One for a platform is all platlib, as auditwheel demands."""
    with open_wheel(wheel) as source:
        old = source.name
        name = replace(
            old, python=python or old.python, abi=abi or old.abi, platform=platform or old.platform
        )
        wheel_file = name.stated_in(source.headers("WHEEL"))
        purelib = ""
        if name.platform != "any":
            wheel_file = wheel_file.replacing("Root-Is-Purelib", ["false"])
            purelib = source.dist_info.removesuffix(".dist-info") + ".data/purelib/"
        files: dict[str, zipfile.ZipInfo | bytes] = {}
        for path, entry in source.files.items():
            if files.setdefault(path.removeprefix(purelib), entry) is not entry:
                raise FailedError(f"{wheel.name} installs {path.removeprefix(purelib)} twice")
        files[f"{source.dist_info}/WHEEL"] = bytes(wheel_file)
        return write_wheel(
            out_dir / name.filename,
            source,
            files,
            timestamp=(1980, 1, 1, 0, 0, 0),
            compression=zipfile.ZIP_STORED,
        )
