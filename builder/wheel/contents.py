"""What a wheel holds: native code, and modules to import."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from builder.errors import FailedError, InputError

_MODULE = re.compile(r"(?:[^/]+\.data/(?:plat|pure)lib/)?((?:[^\W\d]\w*/)*)([^\W\d]\w*)(\.[\w-]+)?\.(so|py)")


@contextmanager
def _opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise FailedError(f"{wheel.name} is not a sound zip file: {error}") from error


def has_native_code(wheel: Path) -> bool:
    with _opened(wheel) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                if file.read(4) == b"\x7fELF":
                    return True
    return False


def extension_modules(wheel: Path) -> list[str]:
    """Without an ABI tag in its name, a shared object counts only if it has a module's entry point."""
    modules = set()
    with _opened(wheel) as archive:
        for name in archive.namelist():
            match = _MODULE.fullmatch(name)
            if match is None or match[4] != "so":
                continue
            module = (match[1].replace("/", ".") + match[2]).removesuffix(".__init__")
            last = module.rpartition(".")[2].encode()
            is_tagged = (match[3] or "").startswith((".cpython-", ".abi3"))
            if (is_tagged or not match[3]) and _holds(
                archive, name, (b"PyInit_" + last, b"PyModExport_" + last, b"PyInitU_")
            ):
                modules.add(module)
    return sorted(modules)


def _holds(archive: zipfile.ZipFile, name: str, symbols: tuple[bytes, ...]) -> bool:
    with archive.open(name) as file:
        window = b""
        while block := file.read(1 << 18):
            window = window[-512:] + block
            if any(symbol in window for symbol in symbols):
                return True
    return False


def top_level_modules(wheel: Path) -> list[str]:
    with _opened(wheel) as archive:
        matches = [
            match for match in map(_MODULE.fullmatch, archive.namelist()) if match and match[4] == "py"
        ]
    packages = {match[1][:-1] for match in matches if match[1].count("/") == 1 and match[2] == "__init__"}
    return sorted(packages | {match[2] for match in matches if not match[1] and not match[3]})


def check_zip(wheel: Path) -> None:
    """For a wheel that the user names."""
    if not zipfile.is_zipfile(wheel):
        raise InputError(f"{wheel}: not a zip file; it may be truncated")
