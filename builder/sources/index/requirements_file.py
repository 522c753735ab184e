"""Requirements files in pip's format, with those that they include."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urljoin

import pip_requirements_parser as pip_parser
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from builder.errors import FailedError, InputError
from builder.sources.download import download
from builder.sources.http import without_secrets
from builder.sources.index.candidates import ALL, Restrictions
from builder.sources.index.listing import IndexFile, file_at, project_of
from builder.sources.index.target import TargetPython
from builder.sources.installers import InstallerSettings

NOT_A_RELEASE = "leave it out; `rvwheels build PATH` builds a checkout, and a recipe builds from git"
_HASHES = ("sha256", "sha384", "sha512")


@dataclass(frozen=True)
class Demand:
    """What to resolve for one interpreter. Each requirement comes with the place that asks for it."""

    requirements: Sequence[tuple[Requirement, str]]
    rules: Restrictions
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _RequirementLine:
    requirement: Requirement
    where: str
    is_constraint: bool = False
    hashes: frozenset[str] = frozenset()
    file: IndexFile | None = None


@dataclass
class RequirementsFiles:
    """Everything that `add_file` and `add` were given, as if it stood in one file."""

    cache: Path
    settings: InstallerSettings = field(default_factory=InstallerSettings)
    _rules: Restrictions = field(default_factory=Restrictions)
    _lines: list[_RequirementLine] = field(default_factory=list)

    def wanted_for(self, target: TargetPython) -> Demand:
        lines = [line for line in self._lines if _applies(line, target)]
        hashes: dict[str, frozenset[str]] = {}
        fixed: dict[str, list[IndexFile]] = {}
        for line in lines:
            name = canonicalize_name(line.requirement.name)
            if line.hashes and not (common := line.hashes & hashes.get(name, line.hashes)):
                raise InputError(f"{line.where}: {name} is listed twice, with no hash in common")
            if line.file and fixed.setdefault(name, [line.file]) != [line.file]:
                raise InputError(f"{line.where}: {name} is listed twice, with different files")
            hashes |= {name: common} if line.hashes else {}
        constraints = [line.requirement for line in lines if line.is_constraint]
        rules = replace(self._rules, constraints=constraints, hashes=hashes, fixed=fixed)
        return Demand([(line.requirement, line.where) for line in lines if not line.is_constraint], rules)

    def add(self, text: str) -> None:
        try:
            self._lines.append(_RequirementLine(Requirement(text), "the command line"))
        except InvalidRequirement as error:
            raise InputError(f'"{without_secrets(text)}" is not a requirement: {_gist(error)}') from error

    def add_file(self, place: str, is_constraint: bool = False, included_by: Sequence[str] = ()) -> None:
        """`place` is a path or a URL. `included_by` holds the lines that led to it, as `place:number`."""
        shown = without_secrets(place)
        if _identity(shown) in (_identity(where.rpartition(":")[0]) for where in included_by):
            raise InputError(f"{included_by[-1]}: {shown} includes itself")
        for item in _parsed(self._read(place, included_by)):
            where = f"{shown}:{item.line_number}"
            if isinstance(item, pip_parser.InvalidRequirementLine):
                raise InputError(without_secrets(f'{where}: "{item.line}": {_gist(item.error_message)}'))
            if isinstance(item, pip_parser.InstallRequirement):
                self._lines.append(replace(_line_of(item, where), is_constraint=is_constraint))
            elif isinstance(item, pip_parser.OptionLine):
                self._take_options(item.options, place)
                for key in ("requirements", "constraints"):
                    for other in item.options.get(key, ()):
                        self.add_file(_beside(place, other), key == "constraints", (*included_by, where))

    def _read(self, place: str, included_by: Sequence[str]) -> str:
        where = ": ".join([*included_by[-1:], without_secrets(place)])
        try:
            path = download(self.cache, place) if "://" in place else Path(place)
            return str(pip_parser.auto_decode(path.read_bytes()))
        except OSError as error:
            raise InputError(f"{where}: {error.strerror}") from error
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{where}: {error}", "save it as UTF-8") from error

    def _take_options(self, options: dict[str, Any], place: str) -> None:
        links = [_beside(place, link, must_exist=True) for link in options.get("find_links", ())]
        earlier = self.settings
        self.settings = replace(
            earlier,
            index_url=options.get("index_url", earlier.index_url),
            extra_indexes=(*earlier.extra_indexes, *options.get("extra_index_urls", ())),
            find_links=(*earlier.find_links, *links),
            no_index=earlier.no_index or "no_index" in options,
            trusted_hosts=(*earlier.trusted_hosts, *options.get("trusted_hosts", ())),
        )
        rules = self._rules
        no_binary, only_binary = set(rules.no_binary), set(rules.only_binary)
        _choose_formats(options.get("no_binary", ()), no_binary, only_binary)
        _choose_formats(options.get("only_binary", ()), only_binary, no_binary)
        self._rules = replace(
            rules,
            prefer="wheels" if "prefer_binary" in options else rules.prefer,
            prereleases=rules.prereleases or "pre" in options,
            requires_hashes=rules.requires_hashes or "require_hashes" in options,
            no_binary=no_binary,
            only_binary=only_binary,
        )


def _parsed(text: str) -> Iterator[Any]:
    """The library reads only files, and leaves out pip's `${NAME}`."""
    text = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda found: os.environ.get(found[1]) or found[0], text)
    with NamedTemporaryFile("w", encoding="utf-8-sig") as file:
        file.write(text.replace("\t", " "))
        file.flush()
        yield from pip_parser.RequirementsFile.parse(file.name)


def _line_of(item: Any, where: str) -> _RequirementLine:
    url = item.link.url if item.link else item.req and item.req.url
    file, requirement = None, item.req
    if url or item.is_editable:
        # As in pip, a path is relative to the current folder, and not to the file.
        address = url if "://" in url else Path(url.removeprefix("file:")).expanduser().absolute().as_uri()
        name = requirement.name if requirement else project_of(address)
        if item.is_editable or not name or not (file := file_at(address, name)):
            raise InputError(f'{where}: "{without_secrets(url)}" is not a wheel or an sdist', NOT_A_RELEASE)
        extras = requirement.extras if requirement else set()
        requirement = Requirement(f"{name}=={file.version}")
        requirement.extras = {*extras, *item.extras}
    requirement.marker = item.marker or requirement.marker
    for text in item.hash_options:
        algorithm, _, digest = text.partition(":")
        length = hashlib.new(algorithm).digest_size * 2 if algorithm in _HASHES else -1
        if len(digest) != length or not re.fullmatch(r"[0-9a-fA-F]+", digest):
            raise InputError(
                f'{where}: "{text}" is not a hash', f"write {', '.join(_HASHES)}, a colon and the digest"
            )
    return _RequirementLine(
        requirement, where, hashes=frozenset(map(str.lower, item.hash_options)), file=file
    )


def _applies(line: _RequirementLine, target: TargetPython) -> bool:
    try:
        return target.needs(line.requirement)
    except FailedError as error:
        raise InputError(f"{line.where}: {error.message}") from error


def _choose_formats(values: Sequence[str], chosen: set[str], opposite: set[str]) -> None:
    for name in (name.strip() for value in values for name in value.split(",")):
        if name == ":none:":
            chosen.clear()
        elif name == ALL:
            opposite.clear()
            chosen.add(ALL)
        else:
            opposite.discard(canonicalize_name(name))
            chosen.add(canonicalize_name(name))


def _beside(place: str, other: str, must_exist: bool = False) -> str:
    if "://" in place or "://" in other:
        return urljoin(place, other) if "://" in place else other
    path = Path(place).parent / Path(other).expanduser()
    return other if must_exist and not path.exists() else str(path)


def _identity(place: str) -> str:
    return place if "://" in place else os.path.realpath(place)


def _gist(error: object) -> str:
    """The parsers repeat the line, with a mark under the fault."""
    first = str(error).strip().partition("\n")[0]
    return (
        first.removeprefix("pip_requirements_parser: error: ")
        .removeprefix("Invalid requirement: ")
        .lstrip(": ")
    )
