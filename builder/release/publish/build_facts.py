"""What the ledger keeps of a wheel's record, for the site to show."""

import re

from builder.record import BundledLibrary, Comparison, Origin, Record, Tested
from builder.release.ledger import BuildFacts, BundledFile, SuiteCounts, TestedOn, UpstreamDifference
from builder.wheel.metadata import Headers


def build_facts(record: Record, metadata: bytes | None) -> BuildFacts:
    comparison = record.comparison or Comparison()
    is_smoke = any(test.level == "smoke" for test in record.tested)
    has_own_script = bool(record.inputs.recipe.get("test", {}).get("run")) and not is_smoke
    of_others = {name for library in record.bundled for name in library.license_files}
    licenses = [
        name for name in Headers.parse(metadata or b"").values("License-File") if name not in of_others
    ]
    run_url = record.context.url or ""
    return BuildFacts(
        image=record.image.name if record.image else None,
        image_digest=(record.image.digest or None) if record.image else None,
        compiler=record.acceleration.used if record.acceleration else None,
        source=_pin(record.inputs.source),
        rvwheels=record.inputs.rvwheels or None,
        run_url=run_url if re.match("https?://", run_url) else None,
        test_script=has_own_script or any(test.has_script for test in record.tested),
        smoke_only=is_smoke,
        tested=tuple(map(_tested_on, record.tested)),
        license_files=tuple(licenses),
        compared_with=comparison.wheel,
        not_compared=comparison.not_compared,
        bundled=tuple(_bundled(library, record) for library in record.bundled),
        differences=tuple(UpstreamDifference(kind=d.kind, message=d.message) for d in record.differences),
        waived=_waivers(record),
    )


def _bundled(library: BundledLibrary, record: Record) -> BundledFile:
    built_from = None
    for built in record.inputs.libraries:
        if library.package_type == "recipe" and built.name == library.package:
            built_from = built.source.debian or _pin(built.source)
    facts = library.model_dump(include={"filename", "package", "version", "license"})
    return BundledFile(**facts, built_from=built_from)


def _tested_on(test: Tested) -> TestedOn:
    counts = None
    if suite := test.suite:
        counts = SuiteCounts(
            passed=suite.passed, failed=suite.failed, excused=suite.excused, not_run=suite.not_run
        )
    return TestedOn(
        python=test.python,
        cpu=test.cpu,
        machine=test.machine,
        kernel=test.kernel,
        suite=counts,
        notes=test.notes,
    )


def _waivers(record: Record) -> dict[str, str]:
    """A rule may be waived for several files, each for a reason of its own."""
    reasons: dict[str, dict[str, None]] = {}
    for finding in record.findings:
        if finding.waived:
            reasons.setdefault(finding.rule, {})[finding.waived] = None
    return {rule: "; ".join(texts) for rule, texts in reasons.items()}


def _pin(source: Origin | None) -> str | None:
    if source is None:
        return None
    return source.commit or (f"sha256:{source.sha256}" if source.sha256 else None)
