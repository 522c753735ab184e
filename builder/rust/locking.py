"""Questions that only cargo can answer. It runs in a container without a network, on a copy of the tree."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from builder.containers.engine.container import GUEST, Container, Mount, Sink
from builder.containers.job_folder import INBOX, JOB, JobFolder, copy_tree
from builder.containers.spec import ContainerSpec
from builder.disk import write_atomically
from builder.errors import FailedError
from builder.rust.cargo_settings import CrateSource
from builder.rust.crates import CrateSupply, index_entry
from builder.rust.project import LOCK, CargoProject
from builder.rust.toolchains import BIN, CARGO_VARIABLES, TRIPLE, Rust

_ASKED = re.compile(rb"rvwheels asks the index for (\w[\w-]*)")
_LONGEST_QUESTION = 1 << 10
_LONGEST_LINE = 1 << 16
_LONGEST_TREE = 64 << 20
_ENV = {**CARGO_VARIABLES, "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}


def resolve_locks(
    spec: ContainerSpec, rust: Rust, project: CargoProject, source: CrateSource, sink: Sink
) -> dict[str, str]:
    """The lock files that the project lacks, by their path in the source tree."""
    locks = {}
    with _on_a_copy(spec, rust, project, CrateSupply()) as (folder, container):
        relay = _answering(lambda name: _hand_over(folder, source, name), sink)
        for manifest in project.unlocked:
            command = [
                rust.python,
                "-IS",
                f"{GUEST.target}/rust/crate_index.py",
                f"{INBOX}/index",
                f"{BIN}/cargo",
            ]
            command += ["generate-lockfile", "--manifest-path", _inside(project, manifest)]
            if container.run(command, relay, _ENV, _inside(project, project.folder)):
                raise FailedError(f"cargo cannot resolve the crates of {manifest.relative_to(project.root)}")
            for place in manifest.relative_to(project.root).parents:  # its workspace's
                if LOCK in folder.names(f"src/{place}"):
                    locks[str(place / LOCK)] = folder.read(f"src/{place}/{LOCK}").decode(errors="replace")
                    break
    return locks


def compiled_crates(
    spec: ContainerSpec, rust: Rust, project: CargoProject, supply: CrateSupply
) -> set[tuple[str, str]] | None:
    """Names and versions. A lock file also holds crates for tests and other systems. None if cargo fails."""
    output = bytearray()

    def keep(chunk: bytes) -> None:
        if len(output) <= _LONGEST_TREE:
            output.extend(chunk)

    command = [
        f"{BIN}/cargo",
        "tree",
        "--all-features",
        "--edges=no-dev",
        "--prefix=none",
        "--target",
        TRIPLE,
    ]
    with _on_a_copy(spec, rust, project, supply) as (_, container):
        for manifest in project.manifests:
            where = ["--manifest-path", _inside(project, manifest)]
            if container.run([*command, *where], keep, _ENV, _inside(project, project.folder)):
                return None
    if len(output) > _LONGEST_TREE:
        return None
    return set(re.findall(r"^(\S+) v(\S+)", output.decode(errors="replace"), re.MULTILINE))


def as_patch(locks: dict[str, str]) -> str:
    """A patch that adds these lock files."""
    patch = ["Upstream-Status: Inappropriate [pins the crates of one build]\n"]
    for name, text in locks.items():
        lines = text.splitlines()
        patch += ["--- /dev/null", f"+++ b/{name}", f"@@ -0,0 +1,{len(lines)} @@"]
        patch += [f"+{line}" for line in lines]
    return "\n".join([*patch, ""])


@contextmanager
def _on_a_copy(
    spec: ContainerSpec, rust: Rust, project: CargoProject, supply: CrateSupply
) -> Iterator[tuple[JobFolder, Container]]:
    with spec.engine.folder() as root:
        folder = JobFolder.create(root)
        copy_tree(project.root, folder.shared / "src")
        supply.configure(folder)
        mounts: Sequence[Mount] = [*folder.mounts, *rust.mounts, *supply.mounts]
        with spec.engine.container(rust.image.id, mounts, memory=spec.memory) as container:
            yield folder, container


def _inside(project: CargoProject, path: Path) -> str:
    return f"{JOB}/src/{path.relative_to(project.root)}"


def _answering(answer: Callable[[str], None], sink: Sink) -> Sink:
    """Answers the lines in which guest/rust/crate_index.py asks, and passes the others on."""
    pending = b""

    def watch(chunk: bytes) -> None:
        nonlocal pending
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if asked := _ASKED.search(line):
                answer(asked[1].decode())
            else:
                sink(line + b"\n")
        if len(pending) > _LONGEST_LINE:
            sink(pending[:-_LONGEST_QUESTION])
            pending = pending[-_LONGEST_QUESTION:]

    return watch


def _hand_over(folder: JobFolder, source: CrateSource, name: str) -> None:
    write_atomically(folder.inbox / "index" / name, index_entry(source, name))
