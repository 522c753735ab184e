"""Installing a wheel on the host for an interpreter that exists only in a container."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from builder.errors import FailedError
from builder.pythons import is_free_threaded, minor_of

_FILE_MEETS_FOLDER = (FileExistsError, IsADirectoryError, NotADirectoryError)
_UNSOUND = (InstallerError, zipfile.BadZipFile, ValueError, KeyError, AssertionError, *_FILE_MEETS_FOLDER)


def site_packages(python: str) -> str:
    """Relative to an environment's root."""
    return f"lib/python3.{minor_of(python)}{'t' if is_free_threaded(python) else ''}/site-packages"


def install_wheel(wheel: Path, folder: Path, python: str, prefix: str) -> None:
    """Fill `folder`, which a container will see as the environment at `prefix`."""
    site = str(folder / site_packages(python))
    headers = folder / f"include/site/python3.{minor_of(python)}" / wheel.name.partition("-")[0]
    scheme = {"purelib": site, "platlib": site, "scripts": str(folder / "bin"), "data": str(folder)}
    destination = SchemeDictionaryDestination(
        scheme | {"headers": str(headers)}, f"{prefix}/bin/python", "posix", overwrite_existing=True
    )
    try:
        with WheelFile.open(wheel) as source, warnings.catch_warnings(action="ignore"), _lib64_linked(folder):
            install(source, destination, {"INSTALLER": b"rvwheels\n"})
    except _UNSOUND as error:
        raise FailedError(f"{wheel.name} cannot be installed: {error}") from error


@contextmanager
def _lib64_linked(folder: Path) -> Iterator[None]:
    """In a virtual environment lib64 is a link, so that a wheel's `.data/data/lib64` lands in lib."""
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not (link := folder / "lib64").is_symlink():
            link.symlink_to("lib")
            stack.callback(link.unlink)
        yield


def make_environment(folder: Path, python: str, base_executable: str) -> None:
    """An empty virtual environment on the container's interpreter."""
    (folder / site_packages(python)).mkdir(parents=True, exist_ok=True)
    (folder / "bin").mkdir(exist_ok=True)
    for name in ("python", "python3", f"python3.{minor_of(python)}"):
        (folder / "bin" / name).unlink(missing_ok=True)
        (folder / "bin" / name).symlink_to(base_executable)
    # An interpreter whose platlibdir is lib64 looks there for platform packages.
    (folder / "lib64").symlink_to("lib")
    home = base_executable.rpartition("/")[0]
    (folder / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = false\n")
