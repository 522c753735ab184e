"""Collect the licence texts of a finished build. Runs in its container: Python 3.9+, standard library only.

    python licenses.py REQUEST.json OUT_DIR

Leaves OUT_DIR/manifest.json, and each text as OUT_DIR/texts/<its name under .dist-info/licenses>.
If the request names a file `lacking`, rpm packages that installed no licence are listed there instead. The
next request's `fetched` is then a folder with their texts, by package. The host has the texts for the files
that the request lists as `of_recipes`.
"""

from __future__ import annotations

import fnmatch
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

COMMON_LICENSES = "/usr/share/common-licenses"
RPM_DATABASES = ("/var/lib/rpm", "/usr/lib/sysimage/rpm")
MOST_LINKS = 40
LICENSE_LIKE = re.compile(r"(?i)licen[cs]e|copying|copyright|notice")

# By its path: under `python -I`, a script cannot import the files beside it.
_EXPANSION = runpy.run_path(str(Path(__file__).with_name("expansion.py")))
_OUTSIDE_FILES = runpy.run_path(str(Path(__file__).with_name("outside_files.py")))["outside_files"]


class CollectionError(Exception):
    pass


class OwningPackage(NamedTuple):
    package: str
    version: str
    package_type: str
    source_package: str
    source_version: str
    license: str | None = None


class FileSystem:
    """Paths as the container sees them, below `root`."""

    def __init__(self, root: str) -> None:
        self.root = Path(root)

    def resolve(self, path: str) -> str:
        """Follow links, without leaving the root for an absolute one."""
        done = PurePosixPath("/")
        pending = list(PurePosixPath(path).parts)
        links = 0
        while pending and links <= MOST_LINKS:
            part = pending.pop(0)
            step = done.parent if part == ".." else done / part
            if self._below_root(str(step)).is_symlink():
                links += 1
                pending[:0] = self._below_root(str(step)).readlink().parts
            else:
                done = step
        return str(done)

    def open_path(self, path: str) -> Path:
        return self._below_root(self.resolve(path))

    def text(self, path: str) -> bytes | None:
        """The content of a regular file that holds more than white space."""
        found = self.open_path(path)
        content = found.read_bytes() if found.is_file() else b""
        return content if content.strip() else None

    def is_file_itself(self, listed: str, resolved: str) -> bool:
        """Whether a package's entry is this very file, perhaps through a linked folder such as /lib."""
        folder, _, name = listed.rpartition("/")
        return resolved.endswith("/" + name) and str(PurePosixPath(self.resolve(folder), name)) == resolved

    def _below_root(self, path: str) -> Path:
        return self.root / path.lstrip("/")


class Dpkg:
    """Reads the database's files: under emulation that is far quicker than starting dpkg-query."""

    def __init__(self, system: FileSystem) -> None:
        self._system = system

    def owners(self, libraries: Sequence[str]) -> dict[str, OwningPackage]:
        found = {}
        endings = {os.fsencode(f"/{PurePosixPath(library).name}\n"): library for library in libraries}
        for listing in sorted(self._system.open_path("/var/lib/dpkg/info").glob("*.list")):
            content = listing.read_bytes()
            if not any(ending in content for ending in endings):
                continue
            owner = self._installed.get(listing.stem)
            for entry in os.fsdecode(content).splitlines():
                for library in libraries:
                    if owner and self._system.is_file_itself(entry, library):
                        found[library] = owner
        return found

    def texts(self, owner: OwningPackage) -> dict[str, bytes]:
        for package in self._with_siblings(owner):
            if notice := self._system.text(f"/usr/share/doc/{package}/copyright"):
                return {f"bundled/{owner.package}/copyright": notice, **self._common_licenses(notice)}
        return {}

    def installed_with(self, owner: OwningPackage) -> list[str]:
        """The files of the package, and of those that it cannot be installed without."""
        info = self._system.open_path("/var/lib/dpkg/info")
        stanza = next(each for each in self._stanzas if each.get("Package") == owner.package)
        depends = re.findall(r"(?:^|[,|]) *([\w.+-]+)", stanza.get("Depends", ""))
        files = []
        for name in (owner.package, *depends):
            for listing in (*info.glob(f"{name}.list"), *info.glob(f"{name}:*.list")):
                files += os.fsdecode(listing.read_bytes()).splitlines()
        return files

    def _with_siblings(self, owner: OwningPackage) -> list[str]:
        same = (other for other in self._installed.values() if other.source_package == owner.source_package)
        return [owner.package, *sorted(other.package for other in same)]

    def _common_licenses(self, notice: bytes) -> dict[str, bytes]:
        """Copyright files point to /usr/share/common-licenses/GPL-2, or to .../{GPL-2,LGPL-2.1}."""
        prose = notice.decode(errors="replace")
        names = []
        for several, one in re.findall(r"common-licenses/\s*(?:\{([^}]*)\}|([\w.+-]+))", prose):
            names += re.split(r"[,\s]+", several) if several else [one]
        if re.search(r"common-licenses/?(?![\w{/])", prose):  # "in the folder", with the name elsewhere
            names += re.findall(r"\b(?:L?GPL|GFDL|MPL|Apache)(?:-[\d.]+)?", prose)
        found = {}
        for name in (name.rstrip(".+") for name in names if "/" not in name):
            for path in (f"{COMMON_LICENSES}/{name}", f"{COMMON_LICENSES}/{name.removesuffix('.0')}"):
                if text := self._system.text(path):
                    real = PurePosixPath(self._system.resolve(path)).name
                    found[f"bundled/common-licenses/{real}"] = text
        # Version 3 of the LGPL is a list of additions to the GPL, and asks for a copy of both.
        if "bundled/common-licenses/LGPL-3" in found and (
            gpl := self._system.text(f"{COMMON_LICENSES}/GPL-3")
        ):
            found["bundled/common-licenses/GPL-3"] = gpl
        return found

    @cached_property
    def _stanzas(self) -> list[dict[str, str]]:
        status = (self._system.text("/var/lib/dpkg/status") or b"").decode(errors="replace")
        field = re.compile(r"(?m)^(Package|Version|Source|Architecture|Depends): *(.*\S)")
        return [dict(field.findall(stanza)) for stanza in status.split("\n\n")]

    @cached_property
    def _installed(self) -> dict[str, OwningPackage]:
        found = {}
        for fields in self._stanzas:
            if "Package" in fields and "Version" in fields:
                name, version = fields["Package"], fields["Version"]
                source, _, own_version = fields.get("Source", name).partition(" ")
                owner = OwningPackage(name, version, "deb", source, own_version.strip("() ") or version)
                found[name] = found[f"{name}:{fields.get('Architecture')}"] = owner
        return found


class Rpm:
    """Asks `rpm`, as few times as it can, because each start is emulated."""

    _FIELDS = ("=NAME", "=EPOCHNUM", "=VERSION", "=RELEASE", "=SOURCERPM", "=LICENSE", "FILEFLAGS:fflags")

    def __init__(self, system: FileSystem) -> None:
        self._system = system
        self._files: dict[OwningPackage, dict[str, str]] = {}
        self._database = next(filter(Path.is_dir, map(system.open_path, RPM_DATABASES)), None)

    def owners(self, libraries: Sequence[str]) -> dict[str, OwningPackage]:
        if self._database is None or not shutil.which("rpm"):
            return {}
        spellings = {spelling for path in libraries for spelling in (path, path.removeprefix("/usr"))}
        spellings = {path for path in spellings if self._system.resolve(path) in libraries}
        return {
            library: owner
            for owner in self._load("--file", "--", *sorted(spellings))
            for entry in self._files[owner]
            for library in libraries
            if self._system.is_file_itself(entry, library)
        }

    def texts(self, owner: OwningPackage) -> dict[str, bytes]:
        found = self._license_files(owner) or self._from_siblings(owner)
        return {f"bundled/{owner.package}/{name}": text for name, text in found.items()}

    def _from_siblings(self, owner: OwningPackage) -> dict[str, bytes]:
        """Often one package holds the licence for all that are built from a source: libgcc for libgomp."""
        found: dict[str, bytes] = {}
        for sibling in self._siblings(owner):
            for name, text in self._license_files(sibling).items():
                if text not in found.values():
                    found[f"{sibling.package}/{name}" if name in found else name] = text
        return found

    def installed_with(self, owner: OwningPackage) -> list[str]:
        """The files of all that was built from its source, but for what only a compiler needs."""
        packages = [each for each in self._siblings(owner) if not each.package.endswith("-devel")]
        return [path for package in (owner, *packages) for path in self._files[package]]

    def _siblings(self, owner: OwningPackage) -> list[OwningPackage]:
        source = f"{owner.source_package}-{owner.source_version}"
        names = [name for name, file in self._sources if re.sub(r"\.(no)?src\.rpm$", "", file) == source]
        unknown = set(names) - {package.package for package in self._files}
        if unknown:
            self._load("--", *sorted(unknown))
        return sorted(
            (package for package in self._files if package.package in names), key=lambda it: it.package
        )

    def _license_files(self, owner: OwningPackage) -> dict[str, bytes]:
        found = {}
        for path, flags in sorted(self._files[owner].items()):
            marked = "l" in flags or path.startswith("/usr/share/licenses/")
            is_license = marked or ("d" in flags and LICENSE_LIKE.match(PurePosixPath(path).name))
            if is_license and (text := self._system.text(path)):
                found[re.sub(r"^/usr/share/(licenses|doc)/[^/]+/|^/", "", path)] = text
        return found

    @cached_property
    def _sources(self) -> list[list[str]]:
        return self._query("%{NAME}\t%{SOURCERPM}\n", "--all")

    def _load(self, *selection: str) -> set[OwningPackage]:
        layout = "[" + "".join(f"%{{{field}}}\t" for field in self._FIELDS) + "%{FILENAMES}\n]"
        owners = set()
        for name, epoch, version, release, srpm, declared, flags, path in self._query(layout, *selection):
            full = f"{version}-{release}" if epoch == "0" else f"{epoch}:{version}-{release}"
            source = re.fullmatch(r"(.+)-([^-]+-[^-]+)\.(?:no)?src\.rpm", srpm)
            source_name, source_version = source.groups() if source else (name, f"{version}-{release}")
            owner = OwningPackage(name, full, "rpm", source_name, source_version, declared)
            self._files.setdefault(owner, {})[path] = flags
            owners.add(owner)
        return owners

    def _query(self, layout: str, *selection: str) -> list[list[str]]:
        """rpm exits 1 when any one file has no owner, so its lines are judged and not its exit code."""
        command = ["rpm", "--query", "--nodigest", "--nosignature", "--queryformat", layout]
        if self._system.root != Path("/"):
            command += ["--dbpath", str(self._database)]
        # The build's library path may hold its own copy of a library that rpm needs.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
        done = subprocess.run([*command, *selection], stdout=subprocess.PIPE, env=environment, check=False)
        rows = (line.split("\t") for line in os.fsdecode(done.stdout).splitlines())
        return [row for row in rows if len(row) == layout.count("\t") + 1]


def expand(path: str, field: str) -> str:
    try:
        return str(_EXPANSION["expand_text"](path, os.environ, strict=True))
    except KeyError as unset:
        raise CollectionError(f'{field}: "{path}" uses ${unset.args[0]}, which is not set') from None


def read_named(path: str, field: str) -> bytes:
    """A file that the recipe names. Relative paths start in the source folder."""
    expanded = expand(path, field)
    text = FileSystem("/").text(str(Path.cwd() / expanded))
    if text is None:
        problem = "is not a file with text in it" if Path(expanded).exists() else "does not exist"
        raise CollectionError(f"{field}: {expanded} {problem} after the build")
    return text


def stem_of(filename: str) -> str:
    """libffi for libffi-1a2b3c4d.so.8.1.4."""
    return re.sub(r"(-[0-9a-f]{8})?\.so(\..*)?$", "", filename)


def find_owners(system: FileSystem, paths: Sequence[str]) -> Iterator[tuple[str, OwningPackage, Dpkg | Rpm]]:
    left = list(paths)
    for database in (Dpkg(system), Rpm(system)):
        for path, owner in database.owners(left).items() if left else ():
            left.remove(path)
            yield path, owner, database


def files_in_prefix() -> list[str]:
    """What the recipe's scripts have installed."""
    prefix = os.environ.get("PREFIX")
    return list(map(str, Path(prefix).rglob("*"))) if prefix else []


def describe(
    filename: str, original: str, owner: OwningPackage | None, texts: dict[str, bytes], rules: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """One library's entry in the manifest, and its texts. The recipe's word outranks the package's."""
    entry: dict[str, Any] = {"filename": filename, **(owner._asdict() if owner else {})}
    names = (filename, PurePosixPath(original).name)
    glob = next((glob for glob in rules if any(fnmatch.fnmatchcase(name, glob) for name in names)), None)
    rule = rules[glob] if glob is not None else {}
    if rule.get("file"):
        field = f'licenses.libraries: "{glob}" (for {filename})'
        name = PurePosixPath(expand(rule["file"], field)).name
        texts = {**texts, f"bundled/{stem_of(filename)}/{name}": read_named(rule["file"], field)}
    if not texts:
        why = f"its package {owner.package} installs no licence" if owner else "no system package owns it"
        line = f'"{glob or stem_of(names[1]) + "*"}": {{license: SPDX-ID, file: PATH}}'
        raise CollectionError(
            f"the bundled library {filename} ({original}) has no licence text: {why}; "
            f"add under licenses.libraries: {line}"
        )
    entry["license"] = rule.get("license") or entry.get("license")
    return {**entry, "license_files": sorted(texts)}, texts


def collect(request: dict[str, Any]) -> tuple[dict[str, Any], dict[str, bytes], list[str]]:
    """The manifest, the texts and all problems: after a long build, one round should show every gap."""
    system = FileSystem(request.get("root") or "/")
    bundled = request.get("bundled") or {}
    real = {name: system.resolve(str(Path.cwd() / path)) for name, path in bundled.items()}
    owned = {
        path: (owner, database) for path, owner, database in find_owners(system, sorted(set(real.values())))
    }
    manifest: dict[str, Any] = {"libraries": [], "files": [], "of_recipes": []}
    lacking = set()
    texts: dict[str, bytes] = {}
    problems = []
    for name in sorted(bundled):
        owner: OwningPackage | None = None
        found: dict[str, bytes] = {}
        if real[name] in owned:
            owner, database = owned[real[name]]
            found, installed = database.texts(owner), database.installed_with(owner)
        else:
            installed = files_in_prefix()
        if real[name] in request.get("of_recipes", ()):
            outside = _OUTSIDE_FILES(system.open_path(real[name]), installed, system.open_path)
            manifest["of_recipes"].append({"filename": name, "path": real[name], "outside_files": outside})
            continue
        try:
            if owner and not found and request.get("fetched"):
                fetched = sorted(Path(request["fetched"], owner.package).glob("[!.]*"))
                found = {f"bundled/{owner.package}/{file.name}": file.read_bytes() for file in fetched}
            entry, found = describe(name, bundled[name], owner, found, request.get("libraries") or {})
            entry["outside_files"] = _OUTSIDE_FILES(system.open_path(real[name]), installed, system.open_path)
            manifest["libraries"].append(entry)
            texts.update(found)
        except CollectionError as error:
            problems.append(str(error))
            if owner and not found and owner.package_type == "rpm":
                lacking.add(f"{owner.package} {owner.version}\n")
    if lacking and request.get("lacking"):
        Path(request["lacking"]).write_text("".join(sorted(lacking)))
        return manifest, {}, []
    for name, path in sorted((request.get("files") or {}).items()):
        try:
            texts[str(PurePosixPath(name))] = read_named(path, f'licenses.files: "{name}"')
            manifest["files"].append(str(PurePosixPath(name)))
        except CollectionError as error:
            problems.append(str(error))
    return manifest, texts, problems


def write(out_dir: Path, manifest: dict[str, Any], texts: dict[str, bytes]) -> None:
    out_dir.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        if name.startswith("/") or ".." in name.split("/"):
            raise CollectionError(f'"{name}" cannot be the name of a licence file')
        target = out_dir / "texts" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text)
    (out_dir / "manifest.json").write_text(json.dumps(manifest, indent=1), encoding="ascii")


def main(arguments: Sequence[str]) -> int:
    if len(arguments) != 2:
        print("usage: licenses.py REQUEST.json OUT_DIR", file=sys.stderr)
        return 2
    try:
        manifest, texts, problems = collect(json.loads(Path(arguments[0]).read_bytes()))
        if not problems:
            write(Path(arguments[1]), manifest, texts)
    except (CollectionError, OSError, ValueError) as error:
        problems = [f"cannot collect the licences: {error}"]
    for problem in problems:
        print(f"rvwheels: error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
