"""Every session sets up all that it needs."""

import os
import shutil
import subprocess
from pathlib import Path

import nox

nox.options.sessions = ["test"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
EXTRAS = ",".join(PROJECT["project"]["optional-dependencies"])


def install(session: nox.Session, *groups: str) -> None:
    wanted = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--editable", f".[{EXTRAS}]" if groups else ".", *wanted)


def install_system_packages(session: nox.Session, packages: list[str]) -> None:
    def is_installed(package: str) -> bool:
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
        return subprocess.run(query, capture_output=True, text=True, check=False).stdout == "installed"

    if not shutil.which("apt-get"):
        session.error(f"the tests need a Debian host, for: {' '.join(packages)}")
    if missing := [package for package in packages if not is_installed(package)]:
        apt = [
            *([] if os.geteuid() == 0 else ["sudo"]),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
        ]
        session.run(*apt, "update", external=True, success_codes=[0, 100])
        session.run(*apt, "install", "-y", "--no-install-recommends", *missing, external=True, silent=True)


def set_up_machine(session: nox.Session, *more_packages: str) -> None:
    listed = Path("tests/apt-packages.txt").read_text().splitlines()
    install_system_packages(session, [*(line for line in listed if line and line[0] != "#"), *more_packages])
    session.run("rvwheels", "doctor", "--yes")


def check_code(session: nox.Session) -> None:
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")


@nox.session
def build(session: nox.Session) -> None:
    """`rvwheels build ARGS`."""
    install(session)
    session.run("rvwheels", "build", *session.posargs, stderr=None)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff and mypy."""
    install(session, "lint")
    check_code(session)


@nox.session
def unit(session: nox.Session) -> None:
    """The tests that need no container, network or system package."""
    install(session, "test")
    session.run("pytest", "-q", "tests/unit", *session.posargs)


@nox.session
def test(session: nox.Session) -> None:
    """ruff, mypy and all tests, real container builds among them."""
    install(session, "lint", "test")
    check_code(session)
    set_up_machine(session)
    if session.posargs:
        session.run("pytest", "-q", *session.posargs)
        return
    # Preparing the image keeps only one core busy.
    with subprocess.Popen([Path(session.bin, "rvwheels"), "image", "prepare", "debian"]):
        session.run("pytest", "-q", "--durations=5", "tests/unit", "tests/integration")
    session.run("pytest", "-q", "--durations=10", "--numprocesses=2", "--dist=worksteal", "tests/builds")


@nox.session(name="source-python")
def source_python(session: nox.Session) -> None:
    """Compile cp313t for the built-in image, and build wheels with it."""
    install(session, "test")
    set_up_machine(session)
    session.run("pytest", "-q", "tests/slow/test_source_python.py", *session.posargs)


@nox.session
def slurm(session: nox.Session) -> None:
    """Build through a real one-node Slurm. Needs root."""
    install(session, "test")
    set_up_machine(session, "munge", "slurm-wlm")
    session.run("pytest", "-q", "tests/slow/test_slurm.py", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time builds against cibuildwheel, or run another of benchmarks/: `nox -s bench -- audit`."""
    install(session, "test")
    set_up_machine(session)
    # As pip would on installing. With PYTHONDONTWRITEBYTECODE, every timed run would compile it again.
    session.run("python", "-m", "compileall", "-q", "builder")
    name, *arguments = session.posargs or ["builds"]
    session.run("python", f"benchmarks/{name}.py", *arguments)
