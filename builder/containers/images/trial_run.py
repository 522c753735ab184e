"""The last check of `doctor`: one real riscv64 container, made from BusyBox so that it takes seconds."""

from collections.abc import Callable
from pathlib import Path

from builder.containers.engine.client import ENGINE_ERRORS, Engine, engine_problem
from builder.containers.engine.host import Check
from builder.containers.engine.lifecycle import open_engine
from builder.containers.images.debian import load_tree
from builder.errors import RvwheelsError
from builder.sources.debian import DebianArchive, unpack
from builder.sources.debian_mirrors import SUITE

_NAME = "container"
# Under a wrong AppArmor profile, containers start but can do neither of the last two.
_TRIALS = {
    "run a riscv64 program": 'test "$(busybox uname -m)" = riscv64',
    "send a signal in a container": "busybox sleep 60 & kill -KILL $! && wait $!; test $? = 137",
    "connect to loopback in a container": (
        "busybox httpd -p 127.0.0.1:8000 -h /bin && busybox wget -q -O /dev/null http://127.0.0.1:8000/sh"
    ),
}


def try_a_container(cache: Path, say: Callable[[str], None]) -> Check:
    try:
        with open_engine(cache, say, lambda _: False) as engine, engine.temporary_reference() as reference:
            _make_image(engine, reference)
            with engine.container(reference) as container:
                for purpose, script in _TRIALS.items():
                    container.output(["/bin/sh", "-c", script], purpose)
    except ENGINE_ERRORS as error:
        return Check(_NAME, False, engine_problem(error).message)
    except RvwheelsError as error:
        return Check(_NAME, False, error.message)
    return Check(_NAME, True, "a riscv64 container ran, with a signal and a loopback connection")


def _make_image(engine: Engine, reference: str) -> None:
    with engine.folder() as root:
        unpack(DebianArchive(engine.cache, SUITE, "riscv64").alone(["busybox-static"]), root)
        (root / "bin").symlink_to("usr/bin")
        for name in ("env", "sh", "sleep"):
            (root / "usr/bin" / name).symlink_to("busybox")
        load_tree(engine, root, reference, "riscv64", {"PATH": "/usr/bin"})
