"""The host's side of guest/building/setuptools_guard.py: installing it, and judging its notes."""

import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.containers.engine.container import GUEST
from builder.containers.job_folder import JOB
from builder.errors import FailedError
from builder.pipeline.environment import BuildEnvironment
from builder.wheel.install import site_packages
from builder.wheel.reader import elf_files
from builder.wheel.schemes import destination_of

_FAILURES = "failed-extensions"


def guarded(environment: BuildEnvironment) -> BuildEnvironment:
    """Before any container has started on the environment."""
    venv = environment.folder.shared / environment.venv.removeprefix(f"{JOB}/")
    site = venv / site_packages(environment.python)
    shutil.copyfile(GUEST.source / "building/setuptools_guard.py", site / "_rvwheels_setuptools.py")
    hook = f"import _rvwheels_setuptools; _rvwheels_setuptools.enable('{JOB}/{_FAILURES}')\n"
    (site / "rvwheels-setuptools.pth").write_text(hook)
    return environment


def require_all_extensions(environment: BuildEnvironment, wheel: Path) -> None:
    """An extension that failed and is in the wheel was built at a second try."""
    folder, allowed = environment.folder, environment.recipe.build.may_fail
    if _FAILURES not in folder.names("."):
        return
    distribution = canonicalize_name(wheel.name.partition("-")[0])
    paths = (destination_of(path).path for path in elf_files(wheel))
    shipped = {path.partition(".")[0].replace("/", ".") for path in paths}
    missing: dict[str, str] = {}
    for line in folder.read(_FAILURES).decode(errors="replace").splitlines():
        owner, name, error, *_ = *line.split("\t"), "", ""
        module = name.replace("/", ".")
        if canonicalize_name(owner) == distribution and module not in shipped:
            missing.setdefault(module, error)
    refused = []
    for module, error in sorted(missing.items()):
        if reason := next((why for glob, why in allowed.items() if fnmatchcase(module, glob)), None):
            environment.log.tell(f"extension {module} did not compile, and is left out: {reason}")
        else:
            environment.log.line(f"extension {module} is missing: {error}")
            refused.append(module)
    if refused:
        # No hint, so that the compiler's own error is shown in its place.
        raise FailedError(
            f"an extension failed to compile, and the build went on without it: {', '.join(refused)}; "
            "fix the error, or allow it with a reason in build.may-fail"
        )
