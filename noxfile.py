"""Every session sets up all that it needs.

`.ci/run` runs one of those tagged `short`, which take two or three minutes.
Those tagged `nightly` need no root, and fit a hosted runner.
"""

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
    # As pip would on installing. With PYTHONDONTWRITEBYTECODE, every command would compile it again.
    session.run("python", "-m", "compileall", "-q", "builder")


def set_up_machine(session: nox.Session, *more_packages: str) -> None:
    listed = Path("tests/apt-packages.txt").read_text().splitlines()
    packages = [*(line for line in listed if line and line[0] != "#"), *more_packages]
    session.run("sh", "scripts/apt-install.sh", *packages, external=True)
    session.run("rvwheels", "doctor", "--yes")


def run_slow(session: nox.Session, file: str, *more_packages: str) -> None:
    install(session, "test")
    set_up_machine(session, *more_packages)
    session.run("pytest", "-q", f"tests/slow/{file}", *session.posargs)


def check_code(session: nox.Session) -> None:
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def build(session: nox.Session) -> None:
    """`rvwheels build ARGS`."""
    install(session)
    session.run("rvwheels", "build", *session.posargs, stderr=None)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, mypy and the import contract."""
    install(session, "lint")
    check_code(session)


@nox.session
def unit(session: nox.Session) -> None:
    """The tests that need git, but no container or network."""
    install(session, "test")
    session.run("pytest", "-q", "--numprocesses=2", "tests/unit", *session.posargs)


@nox.session
def test(session: nox.Session) -> None:
    """ruff, mypy, the import contract and all tests, real container builds among them."""
    install(session, "lint", "test")
    check_code(session)
    set_up_machine(session)
    if session.posargs:
        session.run("pytest", "-q", *session.posargs)
        return
    on_both_cores = ("pytest", "-q", "--durations=10", "--numprocesses=2", "--dist=worksteal")
    # These need no image, and preparing it often waits for the network or the disk.
    with subprocess.Popen([Path(session.bin, "rvwheels"), "image", "prepare", "debian"]):
        session.run(*on_both_cores, "tests/unit", "tests/integration")
    session.run(*on_both_cores, "tests/builds")


@nox.session(name="source-python", tags=["nightly"])
def source_python(session: nox.Session) -> None:
    """Compile cp313t for the built-in image, build wheels with it, and check their use of the GIL."""
    run_slow(session, "test_source_python.py")


@nox.session(tags=["nightly"])
def vm(session: nox.Session) -> None:
    """Test faulty and real packages on a riscv64 kernel."""
    run_slow(session, "test_virtual_machine.py")


@nox.session(tags=["nightly"])
def faults(session: nox.Session) -> None:
    """Build projects whose wheels would be bad, and their sound counterparts. One test fills the memory."""
    run_slow(session, "test_faulty_projects.py")


@nox.session(name="stand-in", tags=["nightly"])
def stand_in(session: nox.Session) -> None:
    """Build on a replica of the official image, with real dnf and rpm."""
    run_slow(session, "test_stand_in.py", "docker-registry")


@nox.session(tags=["nightly"])
def libraries(session: nox.Session) -> None:
    """Build Pillow and ijson with their libraries on that replica."""
    run_slow(session, "test_libraries_on_stand_in.py")


@nox.session(tags=["nightly"])
def rust(session: nox.Session) -> None:
    """Rust under emulation and from a rustup server, and crate graphs of every kind."""
    run_slow(session, "rust")


@nox.session(tags=["nightly"])
def toolchains(session: nox.Session) -> None:
    """Go, Zig, clang, mypyc and the generators of code, each on the host's CPU."""
    run_slow(session, "test_toolchains.py")


@nox.session
def rustup(session: nox.Session) -> None:
    """Build with upstream's own Rust, from conda-forge. Needs micromamba."""
    run_slow(session, "test_true_rustup.py")


@nox.session
def native(session: nox.Session) -> None:
    """Install rvwheels on an emulated riscv64 machine, and build there."""
    run_slow(session, "test_native.py", "e2fsprogs")


@nox.session
def hosts(session: nox.Session) -> None:
    """The README's first command on Debian 13 and testing, with each engine and kind of user. Needs root."""
    run_slow(session, "test_hosts.py")


@nox.session(tags=["nightly", "short"])
def aarch64(session: nox.Session) -> None:
    """Assemble the twins of an aarch64 host, and build a wheel with them under QEMU."""
    run_slow(session, "test_aarch64_twins.py")


@nox.session
def slurm(session: nox.Session) -> None:
    """Build through a real one-node Slurm. Needs root."""
    run_slow(session, "test_slurm.py", "munge", "slurm-wlm")


@nox.session(tags=["nightly"])
def farm(session: nox.Session) -> None:
    """Run the GitHub workflows through a farm's month, against a mock and with real builds."""
    run_slow(session, "test_farm.py")


@nox.session(tags=["nightly"])
def checkouts(session: nox.Session) -> None:
    """Build two upstream projects by their own settings for cibuildwheel, and run action.yml's steps."""
    run_slow(session, "test_checkouts.py")


@nox.session(tags=["nightly"])
def application(session: nox.Session) -> None:
    """`build -r` on flask, psycopg2 and a Rust-backed package."""
    run_slow(session, "test_application.py")


@nox.session
def stacks(session: nox.Session) -> None:
    """Install rvwheels from a git URL, and `build -r` stacks for dashboards, notebooks, data and vision."""
    run_slow(session, "test_stacks.py")


@nox.session(tags=["nightly", "short"])
def browser(session: nox.Session) -> None:
    """The site and the report in Chromium."""
    install(session, "test", "browser")
    session.run("sh", "scripts/apt-install.sh", "chromium", "chromium-driver", external=True)
    session.run("pytest", "-q", "tests/slow/test_browser.py", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time builds against cibuildwheel, or run another of benchmarks/: `nox -s bench -- audit`."""
    install(session, "test")
    set_up_machine(session, "libyaml-dev")
    name, *arguments = session.posargs or ["builds"]
    session.run("python", f"benchmarks/{name}.py", *arguments)
