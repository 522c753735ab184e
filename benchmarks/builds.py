"""Time rvwheels against the other ways to build: `nox -s bench -- builds [MEASURE…]`.

Both sides get the same sdist and the same import test, one after the other. Images and downloads are warm,
and compiler caches are cold.
"""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import BUILD, PYTHON, REPOSITORY, Case, Timing, profile_of, timed
from peers import CLANG, CLANG_PACKAGES, Cibuildwheel, backend_alone

from builder.containers.engine.client import Engine
from builder.containers.engine.lifecycle import open_engine
from builder.containers.facts import Image
from builder.containers.images.prepare import prepare_named
from builder.workspace import open_workspace
from tests.support.projects import extension_project, warm_cache, write_files
from tests.support.stand_in import stand_in

ONE_PYTHON = f"--python={PYTHON}"
PACKAGES = {
    "x86": ("markupsafe", "ujson", "bitarray", "kiwisolver", "regex", "pyyaml"),
    "clang": ("markupsafe", "kiwisolver"),
    "qemu": ("markupsafe", "kiwisolver"),
    "backend": ("kiwisolver", "pyyaml", "pycryptodome", "uvloop"),
    "toolchains": ("starlark-go", "ruamel-yaml-clibz", "chardet"),
}


@dataclass(frozen=True)
class Bench:
    scratch: Path
    image: str
    repeats: int
    only: Sequence[str]

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        with open_engine(open_workspace(REPOSITORY).cache, print, lambda _: False) as engine:
            yield engine

    def prepared(self, engine: Engine) -> Image:
        return prepare_named(engine, self.image, open_workspace(REPOSITORY).settings)

    def cases(self, measure: str) -> list[Case]:
        return [
            Case.of(name, self.scratch) for name in PACKAGES[measure] if not self.only or name in self.only
        ]

    def compare(
        self, cases: Sequence[Case], ours: Callable[[Case], float], theirs: Callable[[Case], float]
    ) -> None:
        ratios = []
        for case in cases:
            own, other = (Timing.of(partial(side, case), self.repeats) for side in (ours, theirs))
            ratios.append(own.median / other.median)
            print(f"| {case.name} {case.recipe.version} | {own} | {other} | {ratios[-1]:.2f} |")
            print(f"    {profile_of(case.folder)}", flush=True)
        print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |", flush=True)

    def one_python(self, case: Case, *, keeps_requirements: bool = False) -> float:
        return case.rvwheels(ONE_PYTHON, image=self.image, keeps_requirements=keeps_requirements)


def x86(bench: Bench) -> None:
    """All default Pythons, against cibuildwheel for the host's CPU."""
    with bench.engine() as engine:
        theirs = Cibuildwheel.for_the_host(engine)
        pythons = [f"--python={python}" for python in theirs.pythons]
        bench.compare(
            bench.cases("x86"), lambda case: case.rvwheels(*pythons, image=bench.image), theirs.seconds_for
        )


def clang(bench: Bench) -> None:
    """Against cibuildwheel under QEMU, with a clang for the host's CPU."""
    with bench.engine() as engine:
        theirs = Cibuildwheel.with_the_hosts_clang(engine, bench.prepared(engine))
        bench.compare(bench.cases("clang"), bench.one_python, theirs.seconds_for)


def qemu(bench: Bench) -> None:
    """Against cibuildwheel under QEMU."""
    with bench.engine() as engine:
        image = bench.prepared(engine)
        bench.compare(
            bench.cases("qemu"),
            bench.one_python,
            lambda case: Cibuildwheel.emulated(engine, image, case).seconds_for(case),
        )


def backend(bench: Bench, cases: Sequence[Case] = ()) -> None:
    """The whole job, against the backend alone for the host's CPU."""
    with bench.engine() as engine:
        ours = partial(bench.one_python, keeps_requirements=True)
        bench.compare(cases or bench.cases("backend"), ours, partial(backend_alone, engine))


def toolchains(bench: Bench) -> None:
    """The same for Go, Zig, mypyc and clang."""
    more = {"env": CLANG, "system-packages": {"apt": list(CLANG_PACKAGES)}}
    with_clang = (
        [Case.of("kiwisolver", bench.scratch, **more)]
        if "kiwisolver" in (bench.only or ["kiwisolver"])
        else []
    )
    backend(bench, [*bench.cases("toolchains"), *with_clang])


def edit(bench: Bench) -> None:
    """`build .` after a one-line edit, in a project of one tiny file and in kiwisolver."""
    tiny = write_files(bench.scratch / "tiny", extension_project())
    kiwisolver = Case.of("kiwisolver", bench.scratch).source().shared / "src"
    env = {"RVWHEELS_CACHE": str(warm_cache(bench.scratch / "cache"))}

    def after_an_edit(project: Path, file: str) -> float:
        with (project / file).open("a") as source:
            source.write(f"int edited_{source.tell()};\n")
        return timed([*BUILD, ".", ONE_PYTHON, f"--image={bench.image}"], project, env)

    for project, file in ((tiny, "tiny.c"), (kiwisolver, "py/src/term.cpp")):
        after_an_edit(project, file)
        print(f"| {file} | {Timing.of(partial(after_an_edit, project, file), bench.repeats)} |")
        print(f"    {profile_of(project)}", flush=True)


MEASURES = {each.__name__: each for each in (x86, clang, qemu, backend, toolchains, edit)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}")
    parser.add_argument("--only", nargs="+", default=[], metavar="PACKAGE")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stand-in", action="store_true", help="use the replica of the official image")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        scratch, image = Path(stack.enter_context(TemporaryDirectory())), "debian"
        if arguments.stand_in:
            os.environ["RVWHEELS_MANYLINUX_IMAGE"] = stack.enter_context(stand_in(scratch)).image
            image = "manylinux"
        for name in arguments.measures or MEASURES:
            print(f"\n{MEASURES[name].__doc__}\n", flush=True)
            MEASURES[name](Bench(scratch, image, arguments.repeats, arguments.only))


if __name__ == "__main__":
    main()
