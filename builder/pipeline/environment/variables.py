"""The variables of a build. Every job sees the same ones, whatever the host and the acceleration."""

from collections.abc import Mapping

from builder.containers.engine.container import HOME
from builder.containers.job_folder import INBOX, JOB
from builder.guest.repair.expansion import expand_text

SRC_DIR = f"{JOB}/src"
RESOURCES_DIR = f"{JOB}/resources"
PREFIX = f"{JOB}/prefix"
VENV = f"{JOB}/venv"
WHEEL_DIR = f"{JOB}/wheels"
SHARED_VENV = f"{JOB}/before-all"
"""`before-all` has an environment of its own, and the programs that it installs stay on PATH."""


def expand(values: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """`env` plus `values`, with `$NAME` filled in from the container's variables and from earlier values."""
    result = dict(env)
    for key, text in values.items():
        result[key] = expand_text(text, result)
    return result


def prepend(env: Mapping[str, str], name: str, *folders: str) -> dict[str, str]:
    return {name: ":".join([*folders, *filter(None, [env.get(name)])])}


def script_variables(
    image_env: Mapping[str, str], venv: str, version: str, commit: str, jobs: int
) -> dict[str, str]:
    """What build scripts and test scripts have in common."""
    return {
        **image_env,
        **prepend(image_env, "PATH", f"{venv}/bin"),
        "HOME": "/root",
        "VERSION": version,
        "COMMIT": commit,
        "JOBS": str(jobs),
        "VIRTUAL_ENV": venv,
        "PYTHONUNBUFFERED": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "PIP_FIND_LINKS": f"{INBOX}/wheels",
    }


def build_variables(common: Mapping[str, str], epoch: int) -> dict[str, str]:
    libraries = (f"{PREFIX}/lib", f"{PREFIX}/lib64")
    venv_bin, _, path = common["PATH"].partition(":")
    return {
        **common,
        "PATH": f"{venv_bin}:{PREFIX}/bin:{SHARED_VENV}/bin:{HOME}/bin:{path}",
        "SRC_DIR": SRC_DIR,
        "RESOURCES_DIR": RESOURCES_DIR,
        "WHEEL_DIR": WHEEL_DIR,
        "PREFIX": PREFIX,
        **prepend(common, "CPATH", f"{PREFIX}/include"),
        **prepend(common, "LIBRARY_PATH", *libraries),
        **prepend(common, "LD_LIBRARY_PATH", *libraries),
        **prepend(common, "CMAKE_PREFIX_PATH", PREFIX),
        **prepend(
            common, "PKG_CONFIG_PATH", *(f"{PREFIX}/{part}/pkgconfig" for part in ("lib", "lib64", "share"))
        ),
        **dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS", "MAX_JOBS"), common["JOBS"]),
        "SOURCE_DATE_EPOCH": str(epoch),
        "PYTHONHASHSEED": "0",
        "TZ": "UTC",
        # The checkout belongs to the calling user, and the container runs as root.
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": "*",
    }
