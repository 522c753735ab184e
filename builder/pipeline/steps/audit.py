"""The audit step: all that can be told by reading a wheel, and upstream's beside it."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename

from builder.errors import FailedError
from builder.pipeline.events import Log
from builder.pipeline.steps.compare import Compared
from builder.recipe.model import PinnedRecipe
from builder.record import Finding
from builder.wheel.audit import audit_wheel
from builder.wheel.further import FinishedWheel, further_names
from builder.wheel.library_data import library_data_findings
from builder.wheel.own_license import has_own_license
from builder.wheel.run_time_choice import asks_for_the_cpu, by_origin, is_in_own_code
from builder.wheel.upstream_rules import upstream_findings


@dataclass(frozen=True)
class Audited:
    findings: tuple[Finding, ...]
    for_the_tests: tuple[Finding, ...]
    """Further errors, which stand unless the tests show that the code is chosen at run time."""
    goes_beyond_baseline: bool


def audit(
    wheel: FinishedWheel, recipe: PinnedRecipe, compared: Compared | None, *, is_trial: bool
) -> Audited:
    """A further distribution has a name and a version of its own, and is not compared."""
    is_own = parse_wheel_filename(wheel.path.name)[0] not in further_names(recipe)
    found = audit_wheel(
        wheel.path,
        name=recipe.name if is_own else None,
        version=recipe.version if is_own and not is_trial else None,
        exclude=recipe.repair.exclude,
        allow=recipe.audit.allow,
    )
    theirs = compared.theirs if compared else None
    findings = []
    for finding in found:
        # A project that ships a licence has one, and then there is no right to leave it out.
        if finding.rule == "missing-license" and theirs and has_own_license(theirs.licenses, b""):
            finding = finding.model_copy(update={"severity": "error"})
        findings.append(by_origin(finding, wheel.bundled))
    differences = list(
        upstream_findings(wheel.path.name, compared.differences if compared else (), recipe.audit)
    )
    lacks_features = any(finding.is_fatal for finding in differences)
    findings += library_data_findings(
        wheel.path, wheel.bundled, theirs, recipe.audit, lacks_features=lacks_features
    )
    findings += differences

    beyond = [finding for finding in findings if is_in_own_code(finding, wheel.bundled)]
    undecided = [finding for finding in beyond if finding.is_fatal]
    if undecided and not asks_for_the_cpu(wheel.path, wheel.bundled):
        undecided = []
    decided = tuple(finding for finding in findings if finding not in undecided)
    return Audited(decided, tuple(undecided), bool(beyond))


def require_no_errors(findings: Sequence[Finding], log: Log) -> None:
    errors = []
    for finding in findings:
        text = f"{finding.rule}: {finding.file or finding.wheel}: {finding.message}"
        if finding.is_fatal:
            errors.append(f"\n  {text}")
        elif finding.waived:
            log.line(f"waived ({finding.waived}): {text}")
        else:
            log.tell(f"warning: {text}")
    if errors:
        raise FailedError(
            "the audit found errors" + "".join(errors), "audit.allow waives a rule, given a reason"
        )


def require_stable_abi(wheel: Path, log: Log) -> None:
    """If its tag promises that."""
    if not any(tag.abi == "abi3" for tag in parse_wheel_filename(wheel.name)[3]):
        return
    command = [sys.executable, "-I", "-m", "abi3audit", "--strict", "--verbose", str(wheel)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    log.write(done.stdout)
    if done.returncode:
        raise FailedError(
            f"abi3audit: {wheel.name} uses more than the stable ABI that its tag promises",
            "the log lists the symbols; define Py_LIMITED_API, or use build.kind: per-python",
        )
