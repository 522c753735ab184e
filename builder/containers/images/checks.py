"""How long a check for updates holds. Needs no engine.

Debian's archive tells in a moment whether it has changed, so every run asks. An image's own dnf or apt has
to read all its lists under emulation, so its answer stands for a period unless a build asks anew.
"""

import time
from collections.abc import Callable

from builder.containers.facts import UpdateCheck
from builder.image_kinds import kind_of
from builder.sources.debian import current_mirrors

PERIOD = 6 * 3600


def archive_check() -> UpdateCheck:
    """What a check against Debian's archive would give now."""
    mirrors = current_mirrors()
    return UpdateCheck(mirrors.state, mirrors.problem)


def periodic_check() -> UpdateCheck:
    """What a check against an image's own repositories gives now, if they all answer."""
    return UpdateCheck(f"period {int(time.time() // PERIOD)}")


def may_have_updates(image_name: str, mark: str, say: Callable[[str], None]) -> bool:
    """Whether a new check could change an image whose last check had this mark."""
    if not kind_of(image_name).is_built_in:
        return mark != periodic_check().mark
    mirrors = current_mirrors()
    if mirrors.is_reachable and mirrors.state != mark:
        return True
    if mirrors.problem:
        say(warning_for(mirrors.problem))
    return False


def warning_for(problem: str) -> str:
    return f"warning: going on without security updates, so bundled libraries may be out of date: {problem}"
