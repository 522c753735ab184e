"""How long a build's programs ran under QEMU, so that a slow build explains itself."""

from contextlib import suppress

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from builder.containers.engine.container import GUEST
from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JOB, JobFolder
from builder.containers.spec import ContainerSpec
from builder.errors import FailedError
from builder.record import EmulatedTime

_TOTALS = "emulated.json"
_PROGRAMS_KEPT = 10


def counting_command(spec: ContainerSpec, python: str) -> list[str]:
    """Empty without a Python for the host's CPU: an emulated one would mostly count itself."""
    if is_native() or not (host := spec.host_python(python)):
        return []
    return [host.executable, "-IS", f"{GUEST.target}/building/count_emulated.py", f"{JOB}/{_TOTALS}"]


def counted_in(folder: JobFolder) -> EmulatedTime | None:
    with suppress(FailedError, ValidationError):
        seconds = TypeAdapter(dict[str, FiniteFloat]).validate_json(folder.read(_TOTALS))
        longest = sorted(seconds, key=lambda name: -seconds[name])[:_PROGRAMS_KEPT]
        programs = {name: round(seconds[name], 1) for name in longest if name.isprintable()}
        return EmulatedTime(seconds=round(sum(seconds.values()), 1), programs=programs)
    return None
