"""The licences of other projects' code that lies in a source tree, and was compiled into a wheel.

A folder with a licence file of its own is taken for vendored. It was compiled if the wheel's symbol tables
name one of its sources, or if `#include` lines lead into it. So the answer needs nothing from the compiler,
and is the same with any cache or twin. In doubt a licence is bundled: one too many does no harm.
"""

import hashlib
import os
import posixpath
import re
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from builder.disk import walked
from builder.record import BundledLibrary
from builder.wheel.audit.contents import read_contents
from builder.wheel.licenses.collected import CollectedLicenses, in_utf8
from builder.wheel.reader import open_wheel

_SOURCE = re.compile(r"(?i)\.(c|cc|cpp|cxx|c\+\+|s|asm|f|f77|f90|f95|f03|pyx)$")
_HEADER = re.compile(r"(?i)\.(h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tcc|pxd|pxi)$")
_BUILD_SCRIPT = re.compile(
    r"setup\w*\.py|build\.(py|rs)|meson\.build|CMakeLists\.txt|.*\.cmake|Makefile.*|BUILD.*"
)
_LICENSE = re.compile(r"(?i)([\w.]+[-_.])?((un)?licen[cs]es?|copying\d?|copyright|notice)([-_.].*)?")
_NOT_TEXT = re.compile(r"(?i)\.(py[ci]?|sh|pl|js|json|ya?ml|toml|cmake|in|am|m4|bzl|go|rs|rb|png|pdf|[ao])$")
_NOT_SHIPPED = re.compile(r"(?i)(^|/)(tests?|testing|bench\w*|examples?|samples?|docs?|fuzz\w*)/")
_INCLUDE = re.compile(rb"""(?m)^[ \t]*(?:#[ \t]*include|cdef[ \t]+extern[ \t]+from)[ \t]*["'<]+([^"'>\n]+)""")
# In place of the sources, after link-time optimisation with debug information or CMake's unity build.
_MERGED = re.compile(r"<artificial>|unity_\d+_|.*\.ltrans\d")
_BESIDE = ("resources", "downloads")
_LARGEST_TEXT = 1 << 20
# Only at the start: Apache's exceptions and the PSF's history mention the GPL further down.
_COPYLEFT_TITLE = re.compile(
    rb"(?i)(General|Mozilla|Eclipse|Union)\s+Public\s+Licen[cs]e|Distribution License"
)
_TITLE_WITHIN = 1500


@dataclass(frozen=True)
class CodeTree:
    """Regular files only, by their path in the tree. Others begin with `resources/` or `downloads/`."""

    root: Path
    code: Mapping[str, Path]
    scripts: Mapping[str, Path]
    licenses: Mapping[str, Mapping[str, Path]]
    """By vendored folder."""

    def owners(self, name: str) -> list[str]:
        """The vendored folders that hold this file, innermost first."""
        return [str(folder) for folder in PurePosixPath(name).parents if str(folder) in self.licenses]


def read_code_tree(source: Path, subdir: str) -> CodeTree:
    """The recipe's resources and downloads lie beside `source`."""
    code, scripts, licenses = {}, {}, defaultdict[str, dict[str, Path]](dict)
    beside = (file for name in _BESIDE for file in _files(source.with_name(name), f"{name}/"))
    for name, path in (*_files(source, ""), *beside):
        folder, base = posixpath.split(name)
        if _SOURCE.search(base) or _HEADER.search(base):
            code[name] = path
        elif _BUILD_SCRIPT.fullmatch(base):
            scripts[name] = path
        elif _NOT_TEXT.search(base):
            continue
        elif posixpath.basename(folder).lower() in ("licenses", "licences"):
            licenses[posixpath.dirname(folder)][name] = path
        elif _LICENSE.fullmatch(base):
            licenses[folder][name] = path
    own = {"", *_BESIDE, *map(str, (PurePosixPath(subdir), *PurePosixPath(subdir).parents))}
    return CodeTree(
        source, code, scripts, {folder: files for folder, files in licenses.items() if folder not in own}
    )


def _files(root: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    for folder, inner, names in walked(root) if root.is_dir() else ():
        # A crate's licence is kept as it is compiled.
        if ".cargo-checksum.json" in names:
            inner.clear()
            continue
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names)):
            if not path.is_symlink() and path.is_file():
                yield prefix + path.relative_to(root).as_posix(), path


def with_vendored(
    collected: CollectedLicenses, tree: CodeTree, raw_wheel: Path, fetched: Collection[str] = ()
) -> CollectedLicenses:
    """`collected` plus each text that the wheel lacks. It is the raw one, since repair may strip it.

    `fetched` are the keys of the resources that take the place of a download.
    """
    if not tree.licenses:
        return collected
    used = {folder for name in _compiled(tree, raw_wheel) for folder in tree.owners(name)}
    # A build fetches only what it needs, and may rename it or link it ready-made.
    used |= {folder for folder in tree.licenses if posixpath.dirname(folder) == "downloads"}
    used |= {f"resources/{key}" for key in fetched} & tree.licenses.keys()
    wanted = {
        folder: {name: path.read_bytes() for name, path in tree.licenses[folder].items() if _is_text(path)}
        for folder in sorted(used)
    }
    present = _shipped(raw_wheel, {len(text) for texts in wanted.values() for text in texts.values()})
    present |= set(collected.texts.values())
    bundled, texts = list(collected.bundled), dict(collected.texts)
    for folder, found in wanted.items():
        is_copyleft = any(map(opens_with_copyleft, found.values()))
        if is_copyleft or not all(text in present or in_utf8(text) in present for text in found.values()):
            added = {f"vendored/{_plain(name)}": in_utf8(text) for name, text in found.items()}
            texts |= added
            library = BundledLibrary(filename=_plain(folder), license_files=tuple(added), is_vendored=True)
            bundled.append(_owing_its_source(library, tree, folder) if is_copyleft else library)
    return replace(collected, bundled=tuple(bundled), texts=texts)


def opens_with_copyleft(text: bytes) -> bool:
    return _COPYLEFT_TITLE.search(text[:_TITLE_WITHIN]) is not None


def vendored_license_texts(source: Path) -> dict[str, bytes]:
    """Of a whole library: those of the code that it vendors, by their path. In doubt, that code counts."""
    texts: dict[str, bytes] = {}
    for folder, files in read_code_tree(source, ".").licenses.items():
        if not _NOT_SHIPPED.search(f"{folder}/") and folder != "debian":
            texts |= {_plain(name): path.read_bytes() for name, path in files.items() if _is_text(path)}
    return texts


def _owing_its_source(library: BundledLibrary, tree: CodeTree, folder: str) -> BundledLibrary:
    """Vendored code has no release of its own, so a hash of its files stands for its version."""
    digest = hashlib.sha256()
    for name, path in _files(_place_of(folder, tree.root), ""):
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    name = re.sub(r"^\W", "_", posixpath.basename(library.filename))
    source = {"source_package": name, "source_version": digest.hexdigest()[:12]}
    return library.model_copy(update={"copyleft": True, **source})


def pack_vendored(library: BundledLibrary, source: Path, target: Path) -> None:
    """Leave the folder's files in `target` as an archive, whose bytes depend on nothing else."""
    tree = read_code_tree(source, ".")
    folder = next(name for name in tree.licenses if _plain(name) == library.filename)
    stem = f"{library.source_package}-{library.source_version}"
    with tarfile.open(target / f"{stem}.tar.xz", "w:xz") as archive:
        for name, path in _files(_place_of(folder, source), f"{stem}/"):
            member = tarfile.TarInfo(name)
            member.size, member.mode = path.stat().st_size, 0o755 if os.access(path, os.X_OK) else 0o644
            with path.open("rb") as content:
                archive.addfile(member, content)


def _place_of(folder: str, source: Path) -> Path:
    return source / folder if (source / folder).is_dir() else source.parent / folder


def compiled_from(tree: CodeTree, wheel: Path) -> set[str]:
    """The file names of the wheel's binaries whose symbol tables name sources of this tree, and no others."""
    sources, found = {posixpath.basename(name) for name in tree.code}, set()
    with read_contents(wheel) as contents:
        for binary, elf in contents.riscv64():
            units = {posixpath.basename(name) for name in elf.source_files() if _SOURCE.search(name)}
            units.discard("crtstuff.c")  # the compiler's own
            if units and units <= sources:
                found.add(posixpath.basename(binary.file))
    return found


def _is_text(path: Path) -> bool:
    return 0 < path.stat().st_size <= _LARGEST_TEXT


def _plain(name: str) -> str:
    """Fit for a `License-File` line."""
    return re.sub(r"[^\w./+-]|\.(?=\.)", "_", name, flags=re.ASCII)


def _shipped(wheel: Path, sizes: set[int]) -> set[bytes]:
    with open_wheel(wheel) as opened:
        return {opened.read(name) for name, entry in opened.files.items() if entry.file_size in sizes}


def _compiled(tree: CodeTree, wheel: Path) -> set[str]:
    by_base, sources = defaultdict(list), defaultdict(list)
    for name in tree.code:
        by_base[posixpath.basename(name)].append(name)
    for name in _preferring_shipped(tree.code):
        if _SOURCE.search(name):
            sources[next(iter(tree.owners(name)), "")].append(name)
    units, is_complete = _units(wheel)
    units |= {f"{unit.partition('.')[0]}.pyx" for unit in units}

    # All of the project's own sources, since those that a script generates are not in the tree.
    pending = [*sources.pop("", ()), *(name for name in tree.code if _is_own_cython(tree, name))]
    pending += [name for unit in units for name in _preferring_shipped(by_base[unit])]
    if not is_complete:
        pending += [name for folder in _likely_built(tree, sources) for name in sources[folder]]
    reached: set[str] = set()
    while pending:
        if (name := pending.pop()) in reached:
            continue
        reached.add(name)
        for included in _INCLUDE.findall(tree.code[name].read_bytes()):
            target = posixpath.normpath(os.fsdecode(included))
            pending += _meant_by(tree, name, target, by_base[posixpath.basename(target)])
        if not is_complete:
            pending += [other for folder in tree.owners(name)[:1] for other in sources.pop(folder, ())]
    return reached


def _likely_built(tree: CodeTree, folders: Iterable[str]) -> list[str]:
    """For want of symbols: those that a build script outside them names, or that have no header."""
    has_headers = {folder for name in tree.code if _HEADER.search(name) for folder in tree.owners(name)}
    scripts = {name: tree.scripts[name].read_bytes() for name in _preferring_shipped(tree.scripts)}

    def is_named(folder: str) -> bool:
        word = os.fsencode(posixpath.basename(folder))
        return any(word in text for name, text in scripts.items() if not name.startswith(f"{folder}/"))

    return [folder for folder in folders if folder not in has_headers or is_named(folder)]


def _is_own_cython(tree: CodeTree, name: str) -> bool:
    return name.endswith((".pxd", ".pxi")) and not tree.owners(name)


def _preferring_shipped(names: Iterable[str]) -> list[str]:
    listed = list(names)
    return [name for name in listed if not _NOT_SHIPPED.search(name)] or listed


def _units(wheel: Path) -> tuple[set[str], bool]:
    """The file names of the sources that were linked, and whether every binary tells its own."""
    with read_contents(wheel) as contents:
        named = [elf.source_files() for _, elf in contents.riscv64() if elf.code]
    units = {posixpath.basename(name) for names in named for name in names}
    # The linker adds one entry without a name. Any other is what link-time optimisation has left.
    are_named = all(any(names) and names.count("") < 2 for names in named)
    return units, are_named and not any(map(_MERGED.match, units))


def _meant_by(tree: CodeTree, includer: str, target: str, same_base: list[str]) -> list[str]:
    """The files that an `#include` may name. The search path is not known, so the nearest are taken."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), target))
    if beside in tree.code:
        return [beside]
    tail = re.sub(r"^(\.\./)+", "", target)
    found = _preferring_shipped(name for name in same_base if f"/{name}".endswith(f"/{tail}"))
    if near := [name for name in found if tree.owners(name) == tree.owners(includer)]:
        return near
    if "/" in tail:
        return found
    # <string.h> does not mean some library's include/lib/string.h.
    return [name for name in found if not re.search(r"/include/.+/", name)]
