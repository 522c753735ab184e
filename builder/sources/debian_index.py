"""Asking Debian's indexes which package has a file, and what Debian builds a Python project with."""

import gzip
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.cache import folder_once, key_of
from builder.errors import NotReadyError
from builder.sources.debian import DebianArchive

MULTIARCH = "riscv64-linux-gnu"
_KEPT_FOR = 30 * 86400
"""A stable release hardly changes its files."""
_PYTHON = "usr/lib/python3/dist-packages"
# A twentieth of the index: what a build can lack, and what says which Python project a package holds.
_OF_USE = re.compile(
    rb"\n(usr/(?:include/\S+|s?bin/\S+|share/(?:pkgconfig/|perl5?/|aclocal/|\S*cmake/)\S+"
    rb"|lib/python3/dist-packages/[^/\s]+(?:\.py|/__init__\.py|-info(?:/METADATA|/PKG-INFO)?)"
    rb"|lib/\S+\.(?:so|a|pc|cmake|pm))) +(\S+)(?=\n)"
)


@dataclass
class DebianIndex:
    """On a host that cannot reach Debian's archive it says so once, and knows nothing."""

    cache: Path
    suite: str
    tell: Callable[[str], None]
    _is_reachable: bool = True
    _paragraphs: dict[tuple[str, bool], dict[str, str]] = field(default_factory=dict)

    def owners(self, pattern: str) -> list[tuple[str, str]]:
        """Each path whose end matches, and its package. For speed, the pattern starts with plain text."""
        text, found = self._files, []
        for match in re.finditer(f"(?:{pattern}) ", text):
            line = text[text.rfind("\n", 0, match.start()) + 1 : text.find("\n", match.end())]
            path, packages = line.split(" ")
            found += [(f"/{path}", each.rpartition("/")[2]) for each in packages.split(",")]
        return found

    def files_of(self, package: str) -> list[str]:
        text = self._files
        starts = (
            text.rfind("\n", 0, at.start()) + 1 for at in re.finditer(f"/{re.escape(package)}[,\n]", text)
        )
        return ["/" + text[start : text.find(" ", start)] for start in starts]

    def version_of(self, package: str) -> str | None:
        return self._paragraph(package, sources=False).get("Version")

    def source_of(self, package: str) -> str | None:
        """The name of the source package that builds it."""
        fields = self._paragraph(package, sources=False)
        return fields.get("Source", package).partition(" ")[0] if fields else None

    def loaded_with(self, development_package: str) -> set[str]:
        """The packages that its shared libraries bring with them, at any depth."""
        depends = self._paragraph(development_package, sources=False).get("Depends", "")
        # Its own libraries are those of exactly its version: libtiff6 (= 4.7.0-3).
        own = [name for name in re.findall(r"(lib[\w.+-]+) \(= ", depends) if not name.endswith("-dev")]
        with self._unless_unreachable():
            if own and self._is_reachable:
                return DebianArchive(self.cache, self.suite, "riscv64").installed_with(own) - set(own)
        return set()

    def project_with(self, module: str) -> str | None:
        """The name on the index of the Python project that has this top-level module."""
        holders = {name for _, name in self.owners(rf"{_PYTHON}/{re.escape(module)}(?:/__init__)?\.py")}
        return next((project for project, package in self._projects if package in holders), None)

    def build_depends(self, project: str) -> list[str]:
        """For Debian's own package of the project, without what only its tests and documents need."""
        wanted = canonicalize_name(project)
        package = next((package for name, package in self._projects if name == wanted), None)
        fields = self._paragraph(package, sources=True) if package else {}
        entries = ",".join(fields.get(key, "") for key in ("Build-Depends", "Build-Depends-Arch")).split(",")
        first_choices = (entry.partition("|")[0] for entry in entries if _applies(entry.partition("|")[0]))
        return [name[0] for entry in first_choices if (name := re.search(r"[a-z0-9][\w.+-]+", entry))]

    def _paragraph(self, package: str, sources: bool) -> dict[str, str]:
        with self._unless_unreachable():
            if self._is_reachable and (package, sources) not in self._paragraphs:
                archive = DebianArchive(self.cache, self.suite, "riscv64", sources)
                self._paragraphs[package, sources] = archive.paragraph(package)
        return self._paragraphs.get((package, sources), {})

    @contextmanager
    def _unless_unreachable(self) -> Iterator[None]:
        try:
            yield
        except NotReadyError as error:
            if self._is_reachable:
                self.tell(f"going on without Debian's indexes: {error.message}")
            self._is_reachable = False

    @cached_property
    def _projects(self) -> list[tuple[str, str]]:
        found = self.owners(rf"{_PYTHON}/[^/ ]+\.(?:dist|egg)-info[^ ]*")
        folders = ((path.split("/")[5], package) for path, package in found)
        return [(canonicalize_name(re.sub(r"(-\d.*|\.egg-info)$", "", name)), deb) for name, deb in folders]

    @cached_property
    def _files(self) -> str:
        def fill(folder: Path) -> None:
            self.tell("reading Debian's list of files; this happens once a month")
            with (folder / "files").open("wb") as file:
                for index in DebianArchive(self.cache, self.suite, "riscv64").contents(folder):
                    file.writelines(_lines_of_use(index))
                    index.unlink()

        key = key_of(_OF_USE.pattern.decode(), int(time.time() // _KEPT_FOR))
        with self._unless_unreachable():
            folder = folder_once(self.cache / "apt" / f"{self.suite}-files-{key[:16]}", fill)
            return (folder / "files").read_text(encoding="ascii", errors="ignore")
        return ""


def _lines_of_use(index: Path) -> Iterator[bytes]:
    try:
        with gzip.open(index) as file:
            while block := file.read(1 << 22) + file.readline():
                yield b"".join(b"%s %s\n" % pair for pair in _OF_USE.findall(b"\n" + block))
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise NotReadyError(f"the Debian mirror's {index.name} is damaged: {error}") from error


def _applies(entry: str) -> bool:
    """`<!nocheck>` and `<!nodoc>` mark tests and documents, and `[amd64 !hurd-any]` architectures."""
    if re.search(r"<[^>]*!no(?:check|doc)", entry):
        return False
    listed = found[1].split() if (found := re.search(r"\[(.*?)\]", entry)) else []
    ours = {"riscv64", "linux-any", "any-riscv64", "any"}
    if any(name.startswith("!") for name in listed):
        return not ours & {name[1:] for name in listed}
    return not listed or bool(ours & set(listed))
