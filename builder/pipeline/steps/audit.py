"""The audit step: the rules of `rvwheels audit`, and the stable ABI of a wheel that promises it."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from builder.containers.engine.emulation import is_native
from builder.errors import FailedError
from builder.pipeline.events import Log
from builder.recipe.model import PinnedRecipe
from builder.record import Finding
from builder.wheel.audit import audit_wheel, left_to_the_tests
from builder.wheel.further import FinishedWheel, further_names


def audit(wheel: FinishedWheel, recipe: PinnedRecipe, *, is_trial: bool) -> tuple[Finding, ...]:
    """A further distribution has a name and a version of its own."""
    is_own = parse_wheel_filename(wheel.path.name)[0] not in further_names(recipe)
    findings = audit_wheel(
        wheel.path,
        name=recipe.name if is_own else None,
        version=recipe.version if is_own and not is_trial else None,
        exclude=recipe.repair.exclude,
        allow=recipe.audit.allow,
    )
    return findings if is_native() else left_to_the_tests(findings, wheel.bundled)


def require_passed_audit(wheel: Path, findings: Sequence[Finding], log: Log) -> None:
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
    if any(tag.abi == "abi3" for tag in parse_wheel_filename(wheel.name)[3]):
        _require_stable_abi(wheel, log)


def _require_stable_abi(wheel: Path, log: Log) -> None:
    command = [sys.executable, "-I", "-m", "abi3audit", "--strict", "--verbose", str(wheel)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    log.write(done.stdout)
    if done.returncode:
        raise FailedError(
            f"abi3audit: {wheel.name} uses more than the stable ABI that its tag promises",
            "the log lists the symbols; define Py_LIMITED_API, or use build.kind: per-python",
        )
