"""The source packages that whoever passes on a wheel with GPL or LGPL libraries in it owes."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from builder.cache import lock_for
from builder.disk import replacing, sha256_of
from builder.errors import NotReadyError, RvwheelsError
from builder.record import BundledLibrary, CopyleftSource, FileHash
from builder.sources.debian import DebianArchive
from builder.sources.debian_mirrors import SUITE
from builder.store.libraries import source_archive_of

FetchFromBuild = Callable[[BundledLibrary, Path], None]
"""Leaves an rpm's source package, or vendored code, in the given empty folder. Only a build can."""


def collect_copyleft_sources(
    bundled: Sequence[BundledLibrary], cache: Path, sources_dir: Path, fetch: FetchFromBuild | None = None
) -> tuple[CopyleftSource, ...]:
    """Put each source in `sources_dir/<package>/`. One that cannot be had has a `problem` and no files."""
    groups: dict[tuple[str, str], list[BundledLibrary]] = {}
    for library in bundled:
        if library.copyleft:
            groups.setdefault((_package_of(library), library.source_version or ""), []).append(library)
    sources = []
    for (package, version), libraries in sorted(groups.items()):
        files: tuple[FileHash, ...] = ()
        problem = None
        try:
            cached = _cached(libraries[0], cache, fetch)
            files = tuple(_deliver(file, sources_dir / package) for file in cached)
        except (RvwheelsError, OSError) as error:
            problem = str(error)
        names = tuple(sorted(library.filename for library in libraries))
        sources.append(
            CopyleftSource(
                package=package, version=version or None, libraries=names, files=files, problem=problem
            )
        )
    return tuple(sources)


def _package_of(library: BundledLibrary) -> str:
    name = library.source_package or re.sub(r"(-[0-9a-f]{8})?\.so(\..*)?$", "", library.filename)
    return re.sub(r"^\W|[^\w.+-]", "_", name)


def _cached(library: BundledLibrary, cache: Path, fetch: FetchFromBuild | None) -> list[Path]:
    package, version = library.source_package, library.source_version
    kind = "vendored" if library.is_vendored else library.package_type
    if not (package and version and kind):
        raise NotReadyError(f"no system package owns {library.filename}, so its source is not known")
    folder = cache / "copyleft" / re.sub(r"[^\w.+~-]", "_", f"{kind}-{package}-{version}")
    with lock_for(folder):
        if not folder.is_dir():
            with replacing(folder) as partial:
                partial.mkdir()
                if library.package_type == "deb":
                    DebianArchive(cache, SUITE, "riscv64", sources=True).source_files(
                        package, version, partial
                    )
                elif library.package_type == "recipe":
                    if not (archive := source_archive_of(cache, package, version)):
                        raise NotReadyError(f"the library {package} has left the cache; use --force")
                    shutil.copyfile(archive, partial / archive.name)
                elif library.is_vendored:
                    if fetch is None:
                        raise NotReadyError(f"{library.filename} is only in the build's source; use --force")
                    fetch(library, partial)
                else:
                    _fetch_srpm(library, partial, fetch)
        folder.touch()  # pruning goes by last use
        return sorted(folder.iterdir())


def _fetch_srpm(library: BundledLibrary, target: Path, fetch: FetchFromBuild | None) -> None:
    wanted = target / f"{library.source_package}-{library.source_version}.src.rpm"
    if fetch is None:
        raise NotReadyError(f"{wanted.name} can only be downloaded in the build's image")
    fetch(library, target)
    found = sorted(target.iterdir())
    if found != [wanted] or wanted.is_symlink() or not wanted.is_file():
        names = ", ".join(file.name for file in found) or "nothing"
        raise NotReadyError(f"expected the file {wanted.name} from the image's repositories, and got {names}")


def _deliver(file: Path, folder: Path) -> FileHash:
    target, sha256 = folder / file.name, sha256_of(file)
    if not (target.is_file() and sha256_of(target) == sha256):
        with replacing(target) as partial:
            shutil.copyfile(file, partial)
    return FileHash(filename=file.name, sha256=sha256, size=file.stat().st_size)
