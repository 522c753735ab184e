"""The rule `library-data`: a bundled library that was parted from its data, plug-ins or certificates."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from builder.recipe.model import Audit
from builder.record import BundledLibrary, Finding
from builder.wheel.comparison import Outline, outline_of
from builder.wheel.libraries import is_among, library_name, native_files

RULE = "library-data"

_ASKS_FOR_THEM = re.compile(
    rb"\b\w*(?:_default_(?:verify_)?paths|_system_trust|PROVIDER_load|ENGINE_by_id)\w*"
)
"""A TLS library reads the system's certificates, or loads a plug-in, only if such a function is called."""


def library_data_findings(
    wheel: Path,
    bundled: Sequence[BundledLibrary],
    theirs: Outline | None,
    audit: Audit,
    *,
    lacks_features: bool,
) -> Iterator[Finding]:
    """Where upstream bundles the same library, the comparison says what has to come with it.

    Such a library is reported only if the wheel `lacks_features`, as a likely cause of that.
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
        family = names_in_package(library, bundled)
        if _is_never_asked(wheel, family):
            continue
        yield Finding(
            rule=RULE,
            # What a library needs only in turn, as libpq needs Kerberos, mostly does without them.
            severity="error" if ours.linked & family and not is_upstreams_too else "warning",
            wheel=wheel.name,
            file=library.filename,
            message=f"reads {', '.join(lacking)}, which the build's system has and the wheel lacks. "
            f"Fix: leave it to the system with repair: {{exclude: [lib{name}.so*]}}, or ship those files.",
            waived=audit.waiver(RULE, library.filename, name, f"lib{name}"),
        )


def names_in_package(library: BundledLibrary, bundled: Sequence[BundledLibrary]) -> set[str]:
    """The library, and the others that came with it, as libssl does with libcrypto."""
    siblings = [other for other in bundled if library.package and other.package == library.package]
    return {library_name(each.filename) for each in (library, *siblings)}


def _is_never_asked(wheel: Path, family: set[str]) -> bool:
    offered: set[str] = set()
    called: set[str] = set()
    with native_files(wheel) as files:
        for file in files:
            if file.name in family and (table := file.elf.linkage.symbols):
                names = _ASKS_FOR_THEM.findall(table.names.read(0, table.names.size))
                offered |= set(map(bytes.decode, names)) - file.elf.linkage.imports
            else:
                called |= file.elf.linkage.imports
    return bool(offered) and offered.isdisjoint(called)
