"""For a download that cannot be reached: the index's or Debian's copy, if the build system can take one."""

import re
import shlex
from collections.abc import Iterator, Sequence
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from packaging.version import Version

from builder.dispatch.port.clues import Clues
from builder.dispatch.port.loop import Lesson
from builder.errors import RvwheelsError
from builder.recipe.changes import RecipeChange, changes_for
from builder.sources.archive import Archive
from builder.sources.debian_mirrors import SUITE
from builder.sources.debian_source import all_versions, sources_in
from builder.sources.download import download, hash_of_download
from builder.sources.index.upstream import release_of

# CMake names a dependency's targets and folders after it: zlib-populate, _deps/zlib-subbuild.
_FETCH_CONTENT = re.compile(r"\b(\w[\w.+-]*)-populate\b|_deps/(\w[\w.+-]*)-(?:subbuild|src|tmp)\b")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")
_REASON = "its own address cannot be reached"


def other_copies_of(address: str, declaration: Sequence[str], clues: Clues) -> Iterator[Lesson]:
    """`declaration` has the lines of the script that asks for it."""
    stated = _VERSION.search("\n".join([urlsplit(address).path, *declaration]))
    version = stated[0] if stated else _version_in_a_list_of_pins(address, clues)
    for path, text in clues.scripts.items():
        if path.endswith(".wrap") and address.partition("://")[2].removesuffix(".git") in text:
            yield from _for_meson(PurePosixPath(path), text, address, version, clues)
            return
    for found in list(_FETCH_CONTENT.finditer(clues.log_end))[-1:]:
        name = found[1] or found[2]
        for copy in _copies(name, address, version, "CMakeLists.txt", clues):
            yield changes_for({"resources": {name: copy | {"replaces": name}}}, _REASON)
            return


def _version_in_a_list_of_pins(address: str, clues: Clues) -> str | None:
    """A script may read it from another file, which says `owner/name@v1.2` or the like."""
    repository = "/".join(urlsplit(address).path.removesuffix(".git").split("/")[1:3])
    pin = clues.found_in_the_source(rf"{re.escape(repository)}(?:\.git)?[@#;: ]v?(\d+(?:\.\d+)+)")
    return pin[1] if pin else None


def _for_meson(
    path: PurePosixPath, text: str, address: str, version: str | None, clues: Clues
) -> Iterator[Lesson]:
    """Meson takes an installed library before a wrap, and a subproject's folder before its download."""
    wrap = ConfigParser(interpolation=None, strict=False)
    with suppress(ConfigError):
        wrap.read_string(text)
    fields = {key: value for section in wrap.values() for key, value in section.items()}
    for name in (*re.findall(r"[\w.+-]+", fields.get("dependency_names", "")), path.stem):
        yield clues.chooser.changes_for(clues.finder.providing("libraries", name), f"{path.name}: {_REASON}")

    key = re.sub(r"[^\w.+-]|^\W", "_", path.stem, flags=re.ASCII)
    folder = path.parent / fields.get("directory", path.stem)
    script = [f'cp -R "$RESOURCES_DIR/{key}" "$SRC_DIR"/{shlex.quote(str(folder))}']
    if overlay := fields.get("patch_directory"):
        own_files = shlex.quote(f"{path.parent}/packagefiles/{overlay}/.")
        script.append(f'cp -R "$SRC_DIR"/{own_files} "$SRC_DIR"/{shlex.quote(str(folder))}')
    for copy in _copies(path.stem, address, version, "meson.build", clues):
        placing = RecipeChange(("build", "before-all"), "\n".join(script), _REASON)
        yield [*changes_for({"resources": {key: copy}}, _REASON), placing]
        return


def _copies(
    name: str, address: str, version: str | None, script: str, clues: Clues
) -> Iterator[dict[str, str]]:
    """As fields of a resource. Only the index may have exactly the version that is asked for."""
    parts = urlsplit(address)
    project = "/".join([parts.netloc, *parts.path.removesuffix(".git").split("/")[1:3]]).lower()
    with suppress(RvwheelsError):
        if version and (sdist := release_of(clues.indexes, name, version).sdist):
            archive = Archive(download(clues.workspace.cache, sdist.url, sdist.sha256), sdist.filename)
            # Anyone may hold the same name on the index.
            is_that_project = project.encode() in (archive.read("PKG-INFO") or b"").lower()
            if is_that_project and archive.read(script):
                yield {"sdist": name, "version": version, "sha256": hash_of_download(archive.path)}
    with suppress(RvwheelsError):
        if debians := _debians_name(name, project, clues):
            offered = list(all_versions(clues.workspace.cache, debians))
            new_enough = [each for each in offered if Version(each.version) >= Version(version or "0")]
            source = (new_enough or offered[-1:])[0]
            yield {"debian": debians, "version": source.version, "sha256": source.sha256}


def _debians_name(name: str, project: str, clues: Clues) -> str | None:
    """By its home page, and else by the name that the build or the repository gives it."""
    sources = sources_in(clues.workspace.cache, SUITE)
    at_home = [each.name for each in sources if each.homepage.lower().rstrip("/").endswith(f"/{project}")]
    names = [name.lower(), project.rpartition("/")[2]]
    known = {each.name for each in sources}
    return next(
        (each for each in (*at_home, *names, *(f"lib{each}" for each in names)) if each in known), None
    )
