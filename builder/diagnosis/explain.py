"""Explaining a failure from its log: the step, the first real error, the likely cause and the fix."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from builder.diagnosis.log import BLOCK, Line, LogReader, blocks_of, shown
from builder.diagnosis.signatures import RANKS, Diagnosis, Match, Signature, known_failures
from builder.errors import InputError
from builder.recipe.changes import RecipeFields

UNKNOWN = "unknown"
_OWN_LINES = ("rvwheels: ", "==> ")
_AFTER_A_DOWNLOAD = re.compile(
    r"(?i)curl|wget|download|\btar\b|zip|no such file|not found|\*\*\*|non-zero|fail"
)


@dataclass(frozen=True)
class Explanation:
    cause: str
    """The id of the signature that matched, or "unknown"."""
    summary: str
    step: str | None
    excerpt: tuple[str, ...]
    """The first real error with a few lines around it; the end of the log if there is no such line."""
    fix: str
    """A line of advice, and then `changes` as lines of a recipe."""
    infrastructure: bool
    """The machine or a service was at fault, not the package."""
    line: str = ""
    """The first real error alone; the last thing that a tool said if there is no such line."""
    is_safe: bool = False
    """The changes lose no feature and no check, so porting applies them unasked."""
    changes: RecipeFields = field(default_factory=dict)
    reason: str = ""
    """The part of the summary that the changes answer."""

    def lines(self) -> list[str]:
        head = [f"step: {self.step}"] if self.step else []
        head += [f"  | {line}".rstrip() for line in self.excerpt]
        first, *recipe = self.fix.splitlines() or [""]
        head += [f"cause: {self.summary} [{self.cause}]", f"fix: {first}"]
        return head + [f"    {line}" for line in recipe]


def explain_log(log: Path) -> Explanation:
    """Reads plain or gzipped text, and pipes too."""
    try:
        with log.open("rb") as file:
            start = file.peek(4)[:4]
            if start == b"PK\x03\x04":
                raise InputError(f"{log}: a zip archive, not a log", "unpack it, and name the job's log")
            stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b\x08") else file
            return _explain(iter(lambda: stream.read(BLOCK), b""))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{log}: cannot read the log: {getattr(error, 'strerror', None) or error}"
        ) from error


def explain_lines(lines: Iterable[str]) -> Explanation:
    """The lines may keep their line ends or not."""
    return _explain(_batches(lines))


class Missing(NamedTuple):
    kind: str
    """A column of packages.toml, `perl-modules` or `python-modules`."""
    name: str
    is_sure: bool
    """False if builds often go on after such a line."""


def missing_in(log: Path) -> list[Missing]:
    """Everything that the log says is missing, and not only the first, in its order."""
    known, found = known_failures(), dict[Missing, None]()
    reader, wanted = LogReader(known.triggers), [each for each in known.signatures if each.provider]
    with log.open("rb") as file:
        for block in blocks_of(iter(lambda: file.read(BLOCK), b"")):
            lines = (line.text for line in reader.advance(block) if not known.noise.match(line.text))
            for text, signature in product(dict.fromkeys(lines), wanted):
                for hit in filter(None, (pattern.search(text) for pattern in signature.patterns)):
                    found[Missing(signature.provider or "", hit["name"], signature.rank == "cause")] = None
    return list(found)


def _batches(lines: Iterable[str]) -> Iterator[bytes]:
    batch = bytearray()
    for line in lines:
        batch += line.removesuffix("\n").encode(errors="replace") + b"\n"
        while len(batch) >= BLOCK:
            yield bytes(batch[:BLOCK])
            del batch[:BLOCK]
    yield bytes(batch)


@dataclass(frozen=True)
class _Evidence:
    match: Match
    excerpt: list[str]
    after_stop: bool

    @property
    def line(self) -> str:
        return shown(self.match.line.text, self.match.column).strip()


@dataclass
class _LogScan:
    """The first match of each signature since the log last showed that all was well."""

    reader: LogReader
    step: str | None = None
    own_log: bool = False
    stopped: bool = False
    """A build tool has given up."""
    ended: bool = False
    """The job has been declared failed."""
    found: dict[Signature, _Evidence] = field(default_factory=dict)
    survived: dict[Signature, _Evidence] = field(default_factory=dict)
    """The last errors that the build went on after."""

    def read(self, lines: list[Line]) -> bool:
        """Take in one block's lines. False once the rest of the log is clean-up or another job."""
        pending: list[Line] = []
        for line in lines:
            landmark = known_failures().landmark(line.text)
            if landmark is None or landmark.kind in ("stop", "end"):
                pending.append(line)
            if landmark is None or (landmark.kind == "stop" and self.stopped):
                continue
            self._weigh(pending)
            pending = []
            if landmark.kind in ("stop", "end"):
                self.stopped, self.ended = True, self.ended or landmark.kind == "end"
            elif self.ended:
                if landmark.step:
                    return False
            elif landmark.kind != "progress" or not self.stopped:
                self._start_afresh(landmark.step, own=landmark.kind == "own-step")
                if ".whl" in line.text:
                    pending.append(line)  # the wheel that was built may have the wrong version
        self._weigh(pending)
        return True

    def _start_afresh(self, step: str | None, own: bool) -> None:
        if any(signature.rank in ("cause", "error") for signature in self.found):
            self.survived = self.found
        self.found, self.stopped = {}, False
        self.own_log |= own
        if step and own == self.own_log:
            self.step = step

    def _weigh(self, lines: list[Line]) -> None:
        if not lines:
            return
        ranks = {
            signature.rank
            for signature in self.found
            if not (signature.only_with or signature.may_be_harmless)
        }
        # A flood of errors is cheap to read: once the first is known, few things can outrank it.
        settled = "cause" in ranks or ("error" in ranks and self.stopped)
        open_ranks = RANKS[: 1 if settled else 2 if "error" in ranks else None]
        wanted = [
            signature
            for signature in known_failures().signatures
            if signature.rank in open_ranks
            if signature not in self.found and (not signature.steps or self.step in signature.steps)
        ]
        for match in known_failures().first_matches(lines, wanted):
            excerpt = self.reader.around(match.line, match.column)
            self.found[match.signature] = _Evidence(match, excerpt, self.stopped and not self.ended)


def _explain(chunks: Iterable[bytes]) -> Explanation:
    reader = LogReader(known_failures().triggers)
    scan = _LogScan(reader)
    for block in blocks_of(chunks):
        if not scan.read(reader.advance(block)):
            break
    best = _most_telling(scan.found)
    if best is None:
        summary = (
            "unknown; no line of the log is recognised as an error"
            if reader.tail
            else "unknown; the log is empty"
        )
        fix = known_failures().unknown_fix
        return Explanation(
            UNKNOWN, summary, scan.step, tuple(reader.tail), fix, False, _last_said(reader.tail)
        )
    signature = best.match.signature
    diagnosis = known_failures().describe(best.match)
    summary, evidence = diagnosis.summary, best
    if signature.looks_back and (earlier := _earlier_error(scan)):
        evidence = earlier
        if earlier.match.signature.id == UNKNOWN:
            diagnosis = replace(diagnosis, advice=signature.fix_for_error or diagnosis.advice)
        else:
            diagnosis = known_failures().describe(earlier.match)
            summary = f"{summary}: {diagnosis.summary}"
    line = evidence.line
    is_own_error = line.startswith("rvwheels: error: ") and "exited with code" not in line
    if is_own_error:
        line = line.removeprefix("rvwheels: ")
    elif line.startswith(_OWN_LINES):
        line = _last_said(evidence.excerpt)
    return Explanation(
        cause=signature.id,
        summary=summary,
        step=scan.step,
        excerpt=tuple(evidence.excerpt),
        fix=_fix_text(diagnosis),
        infrastructure=signature.infrastructure,
        line=line,
        is_safe=diagnosis.is_safe,
        changes=diagnosis.changes,
        reason=diagnosis.summary,
    )


def _earlier_error(scan: _LogScan) -> _Evidence | None:
    """The error that the build went on after."""
    errors = dict(scan.survived)
    for signature, evidence in scan.found.items():
        if signature.rank in ("cause", "error"):
            errors[signature] = evidence
    return _most_telling(errors)


def _fix_text(diagnosis: Diagnosis) -> str:
    if not diagnosis.changes:
        return diagnosis.advice
    from builder.recipe.writing import as_advice

    return f"{diagnosis.advice}\n{as_advice(diagnosis.changes)}"


def _last_said(lines: list[str]) -> str:
    return next(
        (line.strip() for line in lines[::-1] if line.strip() and not line.startswith(_OWN_LINES)), ""
    )


def _most_telling(found: dict[Signature, _Evidence]) -> _Evidence | None:
    """`found` is in the order of the log, and within one line in the order of the catalogue."""
    ids = {signature.id for signature in found}
    ranked: dict[str, _Evidence] = {}
    for signature, evidence in found.items():
        if signature.may_be_harmless and _is_outdone(signature, found):
            continue
        if signature.only_with is None or signature.only_with in ids:
            ranked.setdefault(signature.rank, evidence)
    cause, error = ranked.get("cause"), ranked.get("error")
    if cause and error and cause.after_stop and not error.after_stop:
        del ranked["cause"]  # the build was already lost to an error that no signature knows
    return next((ranked[rank] for rank in RANKS if rank in ranked), None)


def _is_outdone(harmless: Signature, found: dict[Signature, _Evidence]) -> bool:
    """Whether the log has a real error beside a failed download, and not only what follows from that."""
    later = list(found)[list(found).index(harmless) :]
    for signature, evidence in found.items():
        if signature.rank in ("cause", "error", "symptom") and signature.id != harmless.id:
            return True
        if (
            signature.rank == "complaint"
            and signature in later
            and not _AFTER_A_DOWNLOAD.search(evidence.line)
        ):
            return True
    return False
