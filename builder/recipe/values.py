"""The kinds of text that a recipe holds, each with its check."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from builder.pythons import check_python

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds_of(duration: str) -> float:
    part = r"(\d{1,9}(?:\.\d+)?) ?([dhms]) ?"
    total = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, duration))
    if not re.fullmatch(f"(?:{part})+", duration) or total <= 0:
        raise ValueError(f'"{duration}" is not a duration; write it like 90s, 45m or 1h30m')
    return total


def bytes_of(size: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KMGT])(?:I?B)?", size.upper())
    if match is None or float(match[1]) <= 0:
        raise ValueError(f'"{size}" is not a size; write it like 512M or 8G')
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2]) + 1))


def _matching(pattern: str, expected: str) -> AfterValidator:
    matches = re.compile(pattern).fullmatch

    def check(text: str) -> str:
        if not matches(text):
            raise ValueError(f'"{text}" is not {expected}')
        return text

    return AfterValidator(check)


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _version(text: str) -> None:
    try:
        Version(text)
    except InvalidVersion:
        raise ValueError(f'"{text}" is not a PEP 440 version, such as 1.2.0') from None
    if text != text.strip():
        raise ValueError(f'"{text}" has spaces around it; remove them')


def _requirement(text: str) -> None:
    try:
        Requirement(text.replace("{version}", "1"))
    except InvalidRequirement:
        raise ValueError(f'"{text}" is not a requirement, such as "cython>=3"') from None


def _waiver(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            f'"{value}" is not a reason; say why this is safe, for all or for each glob'
        ) from None


def _inside(text: str) -> None:
    path = PurePosixPath(text)
    if not text or path.is_absolute() or ".." in path.parts or "\0" in text:
        raise ValueError(f'"{text}" must be a relative path without ".."')


def _as_one_problem(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Left alone, pydantic reports each side of a union as a problem of its own."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("must be text or a list of texts") from None


Text = Annotated[str, _matching(r"[^\0]*", "text: it holds a NUL")]
TextOrList = Annotated[Text | tuple[Text, ...], WrapValidator(_as_one_problem)]
PackageName = Annotated[str, _matching(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", "a package name")]
LibraryName = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?(==(\d[\w.+]*|\{version\}))?",
        "a library's name, or NAME==VERSION",
    ),
]
VersionText = Annotated[str, _parsed_by(_version)]
Python = Annotated[str, AfterValidator(check_python)]
Sha256 = Annotated[str, _matching(r"[0-9a-fA-F]{64}", "a sha256 of 64 hex digits"), AfterValidator(str.lower)]
Commit = Annotated[
    str, _matching(r"[0-9a-fA-F]{40}", "a full commit id of 40 hex digits"), AfterValidator(str.lower)
]
Address = Annotated[str, _matching(r"[^-\0\n][^\0\n]*", "a URL or a path")]
WebAddress = Annotated[
    str, _matching(r"https?://[^/\s@?#]+(/[^\s#]*)?", "an http or https address without a login")
]
RefName = Annotated[str, _matching(r"(?!.*\.\.)\w[\w.+/@-]*", "the name of a tag or a branch")]
VariableName = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]
Key = Annotated[str, _matching(r"[A-Za-z0-9_][A-Za-z0-9._+-]*", "a plain name without slashes or spaces")]
GoRelease = Annotated[str, _matching(r"auto|1\.\d+(\.\d+|rc\d+)?", "auto, or a release such as 1.24.4")]
SystemPackage = Annotated[str, _matching(r"[A-Za-z0-9_][A-Za-z0-9._+:=~()*-]*", "the name of one package")]
ModuleName = Annotated[str, _matching(r"\w+(\.\w+)*", "the name of a module, such as package.module")]
RequirementText = Annotated[str, _parsed_by(_requirement)]
InsidePath = Annotated[str, _parsed_by(_inside)]
Reason = Annotated[str, _matching(r"(?s)\s*\S.*", "a reason; say why this is safe")]
Waiver = Annotated[Reason | dict[Text, Reason], WrapValidator(_waiver)]
Duration = Annotated[str, _parsed_by(seconds_of)]
Size = Annotated[str, _parsed_by(bytes_of)]
