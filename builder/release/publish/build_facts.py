"""What the ledger keeps of a wheel's record, for the site to show."""

import re

from builder.record import Origin, Record
from builder.release.ledger import BuildFacts, BundledFile, TestedOn, UpstreamDifference


def build_facts(record: Record) -> BuildFacts:
    run_url = record.context.url or ""
    return BuildFacts(
        image=record.image.name if record.image else None,
        image_digest=(record.image.digest or None) if record.image else None,
        compiler=record.acceleration.used if record.acceleration else None,
        source=_pin(record.inputs.source),
        rvwheels=record.inputs.rvwheels or None,
        run_url=run_url if re.match("https?://", run_url) else None,
        test_script=bool(record.inputs.recipe.get("test", {}).get("run")),
        tested=tuple(
            TestedOn(python=test.python, cpu=test.cpu, machine=test.machine, kernel=test.kernel)
            for test in record.tested
        ),
        bundled=tuple(
            BundledFile(
                filename=file.filename, package=file.package, version=file.version, license=file.license
            )
            for file in record.bundled
        ),
        differences=tuple(UpstreamDifference(kind=d.kind, message=d.message) for d in record.differences),
        waived={finding.rule: finding.waived for finding in record.findings if finding.waived},
    )


def _pin(source: Origin | None) -> str | None:
    if source is None:
        return None
    return source.commit or (f"sha256:{source.sha256}" if source.sha256 else None)
