"""The terms of a library, from the copyright file of the whole Debian source package that it comes from."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from builder.wheel.licenses.terms import Terms, all_of, mentions_copyleft, read_terms

_NOT_IN_THE_LIBRARY = re.compile(
    r"(?i)\.?(debian|docs?|documentation|man|po|tests?|testsuite|testing|fuzz\w*|bench\w*|examples?|demos?"
    r"|samples?|contrib|scripts?|programs|m4|cmake|autoconf|build|builds|build[-_]aux|ci|github)"
)
_SOURCE_FILE = re.compile(r"(?i).*(\*|/|\]|\.(c|h|cc|hh|cpp|hpp|cxx|s|asm|inc|f|f90|rs|go|y|l|[ch]\.in))")
_BUILD_FILE = re.compile(r"(?i)\*?(makefile|configure|config\.\*|aclocal|install|readme|changelog|copying)")
_GCC_RUNTIME = re.compile(r"lib(gomp|gfortran|stdc\+\+|gcc_s|atomic|itm|objc)\b")


def terms_of(copyright_file: str, library: str) -> Terms:
    """Where it is unclear whether a file is compiled into the library, its licence counts."""
    licensed = [stanza for stanza in _stanzas(copyright_file) if stanza.get("license")]
    stanzas = [stanza for stanza in licensed if stanza.get("files")]
    if not stanzas or not re.match(r"(?i)\s*format[\w-]*:", copyright_file):
        return _from_prose(copyright_file, library)
    compiled = [stanza for stanza in stanzas if any(map(_may_be_compiled, stanza["files"].split()))]
    texts: dict[str, str] = {}
    for stanza in licensed:  # the field's first line names the licence, and any others hold its text
        name, _, text = stanza["license"].partition("\n")
        texts[name] = texts.get(name, "") + text
    names = dict.fromkeys(stanza["license"].partition("\n")[0] for stanza in compiled or stanzas)
    return all_of(_stated(name, texts[name]) for name in names)


def _stated(name: str, text: str) -> Terms:
    """A name that nobody knows, or a misspelt one, is judged by its text."""
    terms = read_terms(name)
    if terms.expression is None or re.fullmatch(r"LicenseRef-\S+", terms.expression):
        return Terms(terms.expression, terms.copyleft or "General Public License" in " ".join(text.split()))
    return terms


def _may_be_compiled(pattern: str) -> bool:
    path = PurePosixPath(pattern.rstrip(","))
    if any(_NOT_IN_THE_LIBRARY.fullmatch(part) for part in path.parts) or _BUILD_FILE.match(path.name):
        return False
    return _SOURCE_FILE.fullmatch(pattern.rstrip(",")) is not None


def _from_prose(text: str, library: str) -> Terms:
    if _GCC_RUNTIME.match(library) and "GCC Runtime Library Exception" in text:
        return Terms("GPL-3.0-or-later WITH GCC-exception-3.1", copyleft=True)
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))
    upstream = (paragraph for paragraph in paragraphs if not re.match(r"(The )?Debian packaging", paragraph))
    return Terms(None, any(map(mentions_copyleft, upstream)))


def _stanzas(text: str) -> Iterator[dict[str, str]]:
    for stanza in re.split(r"\n[ \t\r]*\n", re.sub(r"(?m)^#.*\n", "", text)):
        fields = re.findall(r"(?m)^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", stanza)
        yield {name.lower(): value for name, value in fields}
