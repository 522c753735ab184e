"""The rule `library-data`: a bundled library that was parted from its data, plug-ins or certificates."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from builder.recipe.model import Audit
from builder.record import BundledLibrary, Finding
from builder.wheel.comparison import Outline, outline_of
from builder.wheel.libraries import is_among, library_name

RULE = "library-data"


def library_data_findings(
    wheel: Path,
    bundled: Sequence[BundledLibrary],
    theirs: Outline | None,
    audit: Audit,
    *,
    lacks_features: bool,
) -> Iterator[Finding]:
    """Where upstream bundles the same library, the comparison says what has to come with it.

    If that has found that the wheel `lacks_features`, this may well be why.
    """
    parted = [library for library in bundled if library.outside_files]
    if not parted:
        return
    ours = outline_of(wheel)
    shipped = {PurePosixPath(name).name for name in ours.data | ours.modules}
    for library in parted:
        name = library_name(library.filename)
        lacking = [path for path, largest in library.outside_files if largest not in shipped]
        is_upstreams_too = theirs is not None and is_among(name, theirs.bundled)
        if not lacking or (is_upstreams_too and not lacks_features):
            continue
        yield Finding(
            rule=RULE,
            # What a library needs only in turn, as libpq needs Kerberos, mostly does without them.
            severity="error" if name in ours.linked and not is_upstreams_too else "warning",
            wheel=wheel.name,
            file=library.filename,
            message=f"reads {', '.join(lacking)}, which the build's system has and the wheel lacks. "
            f"Fix: leave it to the system with repair: {{exclude: [lib{name}.so*]}}, or ship those files.",
            waived=audit.waiver(RULE, library.filename, name, f"lib{name}"),
        )
