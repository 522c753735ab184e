"""What a project's scripts would install. They get no network, so rvwheels installs it beforehand."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement

from builder.errors import FailedError
from builder.pipeline.drivers.project_settings.shell import commands_in
from builder.pipeline.environment.project import Project
from builder.pipeline.environment.variables import SRC_DIR
from builder.sources.index.requirements_file import plain_requirements

CIBUILDWHEELS_ROOT = "/project"
"""`environment` has no placeholders, so projects write this path out."""

_MANAGERS = {"yum": "dnf", "dnf": "dnf", "microdnf": "dnf", "apt-get": "apt", "apt": "apt"}
_PIP = re.compile(
    r"(?:\S*/)?(?:pip[\d.]*|pipx|uv pip|python[\d.]* (?:-\w+ )*-m ?(?:pip|uv pip)) (?:-\S+ )*install "
)
_DOWNLOAD = re.compile(r"curl|wget|rustup|git (?:clone|fetch|submodule)|pip[\d.]* download")
_PIP_OPTION = re.compile(r"(--[\w-]+|-\w)=?(.*)", re.S)
_CONSTRAINTS = {"-c", "--constraint", "--build-constraint"}
_SOURCES = {"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--group"}
_WITH_A_VALUE = {"-r", "--requirement", "--only-binary", "--no-binary", "--upgrade-strategy", "--hash"}
_WITH_A_VALUE |= _CONSTRAINTS
_WITH_A_VALUE |= {"-t", "--target", "--prefix", "--platform", "--python", "--progress-bar", "--trusted-host"}
_WITH_A_VALUE |= {"-C", "--config-settings", "--timeout", "--retries", "--root-user-action", *_SOURCES}


@dataclass
class Installs:
    """Collects from scripts that run in the project's `workdir`."""

    project: Project
    requirements: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    """Of the project itself."""
    packages: dict[str, list[str]] = field(default_factory=lambda: {"apt": [], "dnf": []})
    optional_requirements: list[str] = field(default_factory=list)
    optional_packages: list[str] = field(default_factory=list)
    """The script goes on if these cannot be installed."""
    constraints: list[str] = field(default_factory=list)
    unknown_packages: list[str] = field(default_factory=list)
    """Arguments of a package manager that are no names."""
    downloads: list[str] = field(default_factory=list)
    """Commands that need a network."""
    unknown: list[str] = field(default_factory=list)
    """Arguments of installers that cannot be followed beforehand."""
    _seen: set[str] = field(default_factory=set)

    def scan(self, *scripts: str) -> "Installs":
        for script in scripts:
            for command in commands_in(script):
                if command.may_fail:
                    self._add_optional(command.words)
                else:
                    self._add_command(command.words)
        return self

    def _add_optional(self, words: Sequence[str]) -> None:
        tried = Installs(self.project, _seen=self._seen)
        tried._add_command(words)
        self.optional_requirements += [*tried.requirements, *tried.optional_requirements]
        self.optional_packages += [*tried.packages["apt"], *tried.packages["dnf"], *tried.optional_packages]
        self.unknown += [*tried.unknown, *tried.unknown_packages]
        self.downloads += tried.downloads

    def _add_command(self, words: Sequence[str]) -> None:
        program, line = PurePosixPath(words[0]).name, " ".join(words) + " "
        if pip := _PIP.match(line):
            self.add_pip_arguments(words[pip[0].count(" ") :])
        elif program in _MANAGERS:
            self._add_packages(_MANAGERS[program], words)
        elif download := _DOWNLOAD.fullmatch(program) or _DOWNLOAD.fullmatch(" ".join(words[:2])):
            self.downloads.append(download[0])
        elif program in ("sh", "bash") and "-c" in words[:-1]:
            self.scan(words[words.index("-c") + 1])
        elif program in ("sh", "bash", "source") or words[0] == "." or program.endswith(".sh"):
            self._scan_file(words)

    def _scan_file(self, words: Sequence[str]) -> None:
        """`words` run a script, as in `ci/prepare.sh` or `bash -e ci/prepare`."""
        if not words[0].endswith(".sh"):
            words = [word for word in words[1:] if not word.startswith("-")]
        with suppress(FailedError):  # the container may well have what lies outside the tree
            if words and (content := self._unread(words[0])):
                self.scan(content.decode("utf-8-sig", errors="replace"))

    def add_pip_arguments(self, words: Sequence[str], folder: str = ".") -> "Installs":
        remaining = iter(words)
        for word in remaining:
            if not (option := _PIP_OPTION.fullmatch(word)):
                self._add_requirement(word)
            elif option[1] in _WITH_A_VALUE:
                value = option[2] or next(remaining, "")
                if option[1] in ("-r", "--requirement"):
                    self._add_file(str(PurePosixPath(folder, value)))
                elif option[1] in _CONSTRAINTS:
                    self.add_constraints(str(PurePosixPath(folder, value)))
                elif option[1] in _SOURCES:
                    self.unknown.append(f"{option[1]} {value}")
        return self

    def add_constraints(self, name: str) -> None:
        listed = Installs(self.project, _seen=self._seen)
        listed._add_file(name, "-c")
        self.constraints += [*listed.requirements, *listed.constraints]
        self.unknown += listed.unknown

    def _add_requirement(self, text: str) -> None:
        places = (".", self.project.working_folder, self.project.folder, CIBUILDWHEELS_ROOT, "{wheel}")
        own = "|".join(map(re.escape, places))
        # The project itself, as in `.[test]`.
        if itself := re.fullmatch(rf"(?:{own})/?(?:\[(.*)\])?", text):
            self.extras += (itself[1] or "").replace(",", " ").split()
            return
        with suppress(InvalidRequirement):
            if not Requirement(text).url and not text.endswith((".whl", ".tar.gz")):
                self.requirements.append(text)
                return
        self.unknown.append(text)

    def _add_file(self, name: str, option: str = "-r") -> None:
        content = self._unread(name)
        if content is None:
            self.unknown.append(f"{option} {name}")
            return
        listed = plain_requirements(content)
        for text in (*listed.requirements, *listed.invalid):
            self._add_requirement(text)
        self.add_pip_arguments(listed.options, str(PurePosixPath(name).parent))

    def _add_packages(self, manager: str, words: Sequence[str]) -> None:
        if "groupinstall" in words or "group" in words:
            self.unknown.append(shlex.join(words))
        elif "install" in words:
            for before, word in pairwise(words[words.index("install") :]):
                if word[:1] != "-" and before not in ("--enablerepo", "--disablerepo", "-o", "-t", "-x"):
                    is_name = re.fullmatch(r"\w[\w.+-]*", word) and not word.endswith((".rpm", ".deb"))
                    (self.packages[manager] if is_name else self.unknown_packages).append(word)

    def _unread(self, name: str) -> bytes | None:
        """Empty for a file that has been read before, so files may name each other."""
        path = PurePosixPath(self.project.working_folder, re.sub(rf"^{CIBUILDWHEELS_ROOT}/", "", name))
        if (content := self.project.read(str(path))) is None:
            return None
        real_path = str((self.project.root / path.relative_to(SRC_DIR)).resolve())
        if real_path in self._seen:
            return b""
        self._seen.add(real_path)
        return content
