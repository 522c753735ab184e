"""The commands of a shell script that may run on riscv64. The script is read, never run.

Only a condition on the machine is decided. Any other may go either way, so its commands count.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

Truth = bool | None
"""None if it cannot be told."""

_OPERATOR = re.compile(r";;|&&|\|\||[();&|]")
_REDIRECTION = re.compile(r"&?[<>]+&?")
_WRAPPERS = ("time", "sudo", "env", "exec")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.S)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_ASKS_THE_MACHINE = re.compile(r"(?:\$\(|`)\s*(?:uname|arch|dpkg --print-architecture)\b[^()`]*[)`]")
# Matches x86_64, *-manylinux_i686 and Darwin, but not libffi-devel.
_ELSEWHERE = re.compile(r"(?i)x86|amd64|i[3-6]86|i\?86|aarch64|arm64|armv\d|ppc64|s390|loong|darwin|musl")
_FORGIVING = ("true", ":", "echo", "printf")


@dataclass(frozen=True)
class Command:
    words: list[str]
    may_fail: bool = False
    """The script goes on if it does, as after `|| true`."""


def commands_in(script: str) -> list[Command]:
    """Without redirections, and with the variables that the script sets to plain text filled in."""
    reader = _ScriptReader()
    for words, operator in _simple_commands(_ASKS_THE_MACHINE.sub("$MACHINE", script)):
        reader.take(words, operator)
    return reader.found


def _joined_lines(text: str) -> str:
    return re.sub(r"\\\r?\n", " ", text)


def _simple_commands(script: str) -> Iterator[tuple[list[str], str]]:
    """Each with the operator that ends it. An open quote ends its line."""
    for line in _joined_lines(script).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        tokens: list[str] = []
        with suppress(ValueError):
            tokens.extend(lexer)
        if tokens[-1:] not in (["&&"], ["||"], ["|"]):
            tokens.append(";")
        words: list[str] = []
        remaining = iter(tokens)
        for token in remaining:
            if _REDIRECTION.fullmatch(token):
                if words[-1:] in (["1"], ["2"]):
                    words.pop()
                if next(remaining, None) == ";":
                    yield words, ";"
            elif re.fullmatch(r"[();&|]+", token):
                for operator in _OPERATOR.findall(token):
                    yield words, operator
                    words = []
            else:
                words.append(token)


@dataclass
class _Block:
    """The whole script, an `if`, a `case`, a loop or a group, with the `a && b || c` that is being read."""

    keyword: str
    runs: Truth
    """Whether the present branch does."""
    is_taken: Truth = False
    """Whether an earlier branch ran."""
    patterns: list[str] | None = None
    """In a `case`, while the patterns of a branch are being read."""
    operator: str = ";"
    is_negated: bool = False
    value: Truth = None
    """The outcome so far."""
    start: int = 0
    """Where its commands begin among those that were found."""


@dataclass
class _ScriptReader:
    found: list[Command] = field(default_factory=list)
    _blocks: list[_Block] = field(default_factory=lambda: [_Block("", True)])
    _variables: dict[str, str] = field(default_factory=dict)

    def take(self, words: list[str], operator: str) -> None:
        words = self._after_keywords(words)
        block = self._blocks[-1]
        if block.patterns is not None:
            block.patterns += words
            if operator == ")":
                self._enter_branch(_matches(block.patterns))
                block.patterns = None
            return
        if words:
            self._command(words, is_piped=operator == "|")
        if operator == "(":
            self._open("(")
        elif operator == ")":
            self._close("(")
        elif operator == ";;" and block.keyword == "case":
            block.patterns = []
        elif operator != "|":
            block.operator = operator

    def _after_keywords(self, words: list[str]) -> list[str]:
        words = list(words)
        while words:
            block, word = self._blocks[-1], words[0]
            if word == "case" and "in" in words:
                self._open("case").patterns = []
                return words[words.index("in") + 1 :]
            if word in ("if", "do", "{"):
                self._open(word)
            elif word in ("fi", "esac", "done", "}"):
                self._close({"fi": "if", "esac": "case", "done": "do", "}": "{"}[word])
            elif word in ("then", "else") and block.keyword == "if":
                self._enter_branch(block.value if word == "then" else True)
            elif word == "elif" and block.keyword == "if":
                block.runs = _not(block.is_taken)
            elif word == "!":
                block.is_negated = not block.is_negated
            elif word not in ("while", "until"):
                break
            del words[0]
        return words

    def _open(self, keyword: str) -> _Block:
        outer = self._blocks[-1]
        if outer.operator in (";", "&"):
            outer.start = len(self.found)
        # A group may be a function's body, and a loop may have no round.
        runs = _both(_reached(outer), True if keyword in ("if", "case") else None)
        self._blocks += [_Block("", runs), _Block(keyword, True, start=len(self.found))]
        return self._blocks[-1]

    def _close(self, keyword: str) -> None:
        if self._blocks[-1].keyword == keyword:
            inner = self._blocks[-1]
            del self._blocks[-2:]
            _add_outcome(self._blocks[-1], inner.value if keyword in "({" else None)

    def _enter_branch(self, condition: Truth) -> None:
        block = self._blocks[-1]
        block.runs = _both(_not(block.is_taken), condition)
        block.is_taken = _not(_both(_not(block.is_taken), _not(condition)))
        block.operator = ";"

    def _command(self, words: list[str], *, is_piped: bool) -> None:
        block = self._blocks[-1]
        runs = _reached(block)
        for each in self._blocks:
            runs = _both(runs, each.runs)
        if block.operator in (";", "&"):
            block.start = len(self.found)
        outcome = _outcome(words)
        words = self._without_assignments(words, is_run=runs is not False)
        if words and runs is not False:
            self._add(Command(words), block)
        if words[:1] == ["exit"] and runs and (len(self._blocks) > 1 or block.operator != ";"):
            self._blocks[0].runs = False  # such as `[ $(uname -m) = x86_64 ] || exit 0`
        if not is_piped:
            _add_outcome(block, outcome)

    def _add(self, command: Command, block: _Block) -> None:
        earlier = self.found[block.start :]
        if block.operator == "||" and any(each.words == command.words for each in earlier):
            return  # a retry, which leaves the command as necessary as it was
        # In `yum install a || yum install b`, either will do. `|| apt-get install b` is for another system.
        is_second_try = block.operator == "||" and any(each.words[0] == command.words[0] for each in earlier)
        if is_second_try or (block.operator == "||" and command.words[0] in _FORGIVING):
            self.found[block.start :] = [replace(each, may_fail=True) for each in earlier]
        self.found.append(replace(command, may_fail=is_second_try))

    def _without_assignments(self, words: list[str], *, is_run: bool) -> list[str]:
        filled: list[str] = []
        for word in words:
            text = _VARIABLE.sub(lambda found: self._variables.get(found[1], found[0]), word)
            if filled or not (_ASSIGNMENT.fullmatch(word) or word in (*_WRAPPERS, "export", "local")):
                filled += text.split() if text != word and _VARIABLE.fullmatch(word) else [text]
            elif is_run and (assignment := _ASSIGNMENT.fullmatch(text)):
                self._variables[assignment[1]] = assignment[2]
        return filled


def _outcome(words: list[str]) -> Truth:
    """Of a test such as `[ "$ARCH" = x86_64 ]`, or of `grep -q x86_64` on what names the machine."""
    if words[0] == "grep":
        has_only_a_pattern = len([word for word in words if word[:1] != "-"]) == 2
        return _matches(words[-1:]) if has_only_a_pattern and "-v" not in words else None
    places = [place for place, word in enumerate(words[1:-1], 1) if word in ("=", "==", "=~", "!=")]
    if len(places) > 1 and "-a" in words and "-o" in words:
        return None
    outcomes = []
    for place in places:
        plain = [side for side in (words[place - 1], words[place + 1]) if "$" not in side]
        is_equal = _matches(plain) if len(plain) == 1 and plain != ["*"] else None
        outcomes.append(_not(is_equal) if words[place] == "!=" else is_equal)
    if len(set(outcomes)) == 1 and len(outcomes) > words.count("-a") + words.count("-o"):
        return outcomes[0]
    return None


def _matches(patterns: list[str]) -> Truth:
    """Whether riscv64 is among these names of machines."""
    if any("riscv" in pattern or pattern == "*" for pattern in patterns):
        return True
    return False if patterns and all(map(_ELSEWHERE.search, patterns)) else None


def _reached(block: _Block) -> Truth:
    """Whether the next command of `a && b || c` runs."""
    if block.operator == "&&":
        return block.value
    return _not(block.value) if block.operator == "||" else True


def _add_outcome(block: _Block, outcome: Truth) -> None:
    if block.is_negated:
        outcome, block.is_negated = _not(outcome), False
    if block.operator == "&&":
        block.value = _both(block.value, outcome)
    elif block.operator == "||":
        block.value = _not(_both(_not(block.value), _not(outcome)))
    else:
        block.value = outcome


def _not(value: Truth) -> Truth:
    return None if value is None else not value


def _both(one: Truth, other: Truth) -> Truth:
    if one is False or other is False:
        return False
    return True if one and other else None
