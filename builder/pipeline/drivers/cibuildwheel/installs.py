"""What a project's scripts would install. They get no network, so rvwheels installs it beforehand.

The scripts are only scanned: a command counts whatever condition it stands under.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement

from builder.errors import FailedError
from builder.pipeline.environment.project import Project
from builder.pipeline.environment.variables import SRC_DIR

CIBUILDWHEELS_ROOT = "/project"
"""`environment` has no placeholders, so projects write this path out."""

_MANAGERS = {"yum": "dnf", "dnf": "dnf", "microdnf": "dnf", "apt-get": "apt", "apt": "apt"}
_BEFORE_A_COMMAND = re.compile(r"if|then|elif|else|do|while|until|time|sudo|env|exec|[!{]|\w+=.*", re.S)
_PIP = re.compile(
    r"(?:\S*/)?(?:pip[\d.]*|pipx|uv pip|python[\d.]* (?:-\w+ )*-m ?(?:pip|uv pip)) (?:-\S+ )*install "
)
_DOWNLOAD = re.compile(r"curl|wget|rustup|git (?:clone|fetch|submodule)|pip[\d.]* download")
_PIP_OPTION = re.compile(r"(--[\w-]+|-\w)=?(.*)", re.S)
_SOURCES = {"-c", "--constraint", "-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--group"}
_WITH_A_VALUE = {"-r", "--requirement", "--only-binary", "--no-binary", "--upgrade-strategy", "--hash"}
_WITH_A_VALUE |= {"-t", "--target", "--prefix", "--platform", "--python", "--progress-bar", "--trusted-host"}
_WITH_A_VALUE |= {"-C", "--config-settings", "--timeout", "--retries", "--root-user-action", *_SOURCES}


@dataclass
class Installs:
    """Collects from scripts that run at the top of the source tree."""

    project: Project
    requirements: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    """Of the project itself."""
    packages: dict[str, list[str]] = field(default_factory=lambda: {"apt": [], "dnf": []})
    downloads: list[str] = field(default_factory=list)
    """Commands that need a network."""
    unknown: list[str] = field(default_factory=list)
    """Arguments of installers that cannot be followed beforehand."""
    _seen: set[str] = field(default_factory=set)

    def scan(self, *scripts: str) -> "Installs":
        for words in (words for script in scripts for words in commands_in(script)):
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
                named = words[:1] if program.endswith(".sh") else [w for w in words[1:] if w[:1] != "-"][:1]
                with suppress(FailedError):  # the container may well have what lies outside the tree
                    self.scan(*(self._text_of(name) or "" for name in named))
        return self

    def add_pip_arguments(self, words: Sequence[str], folder: str = ".") -> "Installs":
        remaining = iter(words)
        for word in remaining:
            if not (option := _PIP_OPTION.fullmatch(word)):
                self._add_requirement(word)
            elif option[1] in _WITH_A_VALUE:
                value = option[2] or next(remaining, "")
                if option[1] in ("-r", "--requirement"):
                    self._add_file(str(PurePosixPath(folder, value)))
                elif option[1] in _SOURCES:
                    self.unknown.append(f"{option[1]} {value}")
        return self

    def _add_requirement(self, text: str) -> None:
        own = "|".join(map(re.escape, (".", SRC_DIR, self.project.folder, CIBUILDWHEELS_ROOT, "{wheel}")))
        if itself := re.fullmatch(rf"(?:{own})/?(?:\[(.*)\])?", text):
            self.extras += (itself[1] or "").replace(",", " ").split()
            return
        with suppress(InvalidRequirement):
            if not Requirement(text).url and not text.endswith((".whl", ".tar.gz")):
                self.requirements.append(text)
                return
        self.unknown.append(text)

    def _add_file(self, name: str) -> None:
        if (text := self._text_of(name)) is None:
            self.unknown.append(f"-r {name}")
        for line in _joined(text or "").splitlines():
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            if line.startswith("-"):
                self.add_pip_arguments(line.split(), str(PurePosixPath(name).parent))
            elif line:
                self._add_requirement(re.split(r"\s+--", line)[0])

    def _add_packages(self, manager: str, words: Sequence[str]) -> None:
        if "groupinstall" in words or "group" in words:
            self.unknown.append(shlex.join(words))
        elif "install" in words:
            for before, word in pairwise(words[words.index("install") :]):
                if word[:1] != "-" and before not in ("--enablerepo", "--disablerepo", "-o", "-t", "-x"):
                    is_name = re.fullmatch(r"\w[\w.+-]*", word) and not word.endswith((".rpm", ".deb"))
                    (self.packages[manager] if is_name else self.unknown).append(word)

    def _text_of(self, name: str) -> str | None:
        """Empty for a file that has been read before, so files may name each other."""
        path = PurePosixPath(SRC_DIR, re.sub(rf"^{CIBUILDWHEELS_ROOT}/", "", name))
        if (content := self.project.read(str(path))) is None:
            return None
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = content.decode(encoding, errors="replace")
        is_new = (key := str((self.project.root / path.relative_to(SRC_DIR)).resolve())) not in self._seen
        self._seen.add(key)
        return text if is_new else ""


def _joined(text: str) -> str:
    return re.sub(r"\\\r?\n", " ", text)


def commands_in(script: str) -> Iterator[list[str]]:
    """The words of each simple command, without redirections. An open quote ends its line."""
    for line in _joined(script).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        tokens: list[str] = []
        with suppress(ValueError):
            tokens.extend(lexer)
        words: list[str] = []
        remaining = iter([*tokens, ";"])
        for token in remaining:
            if re.fullmatch(r"&?[<>]+&?", token):
                words = words[:-1] if words[-1:] in (["1"], ["2"]) else words
                next(remaining, None)
            elif re.fullmatch(r"[();&|]+", token):
                yield from [words] if words else []
                words = []
            elif words or not _BEFORE_A_COMMAND.fullmatch(token):
                words.append(token)
