"""A test bed for the host's CPU, with upstream's wheel in place of ours and the same requirements."""

import platform
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from builder.containers.engine.container import HOME, Container, Mount
from builder.containers.engine.emulation import is_dynamic
from builder.containers.images.judges import (
    ENVIRONMENT,
    judge_image,
    judges_interpreter,
    nearest_judged_python,
)
from builder.containers.job_folder import JobFolder, copy_tree
from builder.containers.spec import bash
from builder.errors import FailedError, InputError, NotReadyError
from builder.image_kinds import DEBIAN
from builder.pipeline.environment.outside import Outside, replacing_fetch_content
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.environment.variables import (
    PREFIX,
    SRC_DIR,
    VENV,
    WHEEL_DIR,
    build_variables,
    expand,
    script_variables,
)
from builder.pipeline.libraries import commands
from builder.pipeline.library_plan import PlannedLibrary, plan_libraries
from builder.pipeline.suite.verdict import NoJudgeError
from builder.pipeline.testbed import TestBed, WheelUnderTest, variables_of
from builder.pythons import minor_of
from builder.recipe.model import Pinned
from builder.record import Requirement
from builder.sources.archive import Archive
from builder.sources.download import download
from builder.sources.downloads import fetch_downloads
from builder.sources.index.resolve import ResolvedWheel, resolve
from builder.sources.index.target import TargetPython
from builder.sources.index.upstream import release_of
from builder.sources.libraries import system_packages_of
from builder.sources.tree import apply_patches, unpack_sources
from builder.wheel.comparison import outline_of
from builder.wheel.install import install_wheel, make_environment

_QEMU = f"{HOME}/qemu"
_ANY_TIME = 1_000_000_000
_PIP_WHEEL = ("python", "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", f"--wheel-dir={WHEEL_DIR}")
_TO_BUILD = ("autoconf", "automake", "cmake", "git", "libtool", "ninja-build", "zlib1g-dev")


def host_qemu() -> Path | None:
    """It comes with the QEMU that runs riscv64. Newer releases have dropped the suffix."""
    for suffix in ("-static", ""):
        found = shutil.which(f"qemu-{platform.machine()}{suffix}")
        if found and not is_dynamic(Path(found)):
            return Path(found).resolve()
    return None


@dataclass(frozen=True)
class Upstream:
    test: WheelUnderTest
    project: Project
    requirements: Sequence[ResolvedWheel]
    """Those of the riscv64 test, without the wheel itself."""

    @property
    def python(self) -> str:
        return nearest_judged_python(self.test.python)

    def wheels(self, scratch: Path) -> list[Path]:
        """The package's own comes first."""
        recipe, found = self.test.build.recipe, []
        own = None
        # A folder or a trial is not the release that the index has under this name.
        if not recipe.source.path and not self.test.run.options.trial:
            with suppress(NotReadyError):
                own = self._published(recipe.name, recipe.version)
        found.append(own or self._built_from_source(JobFolder.create(scratch)))
        for wheel in self.requirements:
            pin = wheel.pin
            same = (
                wheel.path if self._target.rank_of(pin.filename) else self._published(pin.name, pin.version)
            )
            found.append(same or self._requirement_from_source(pin, scratch / "requirements" / pin.name))
        return found

    def install(self, wheels: Sequence[Path], folder: JobFolder) -> None:
        """With pip, which scripts expect."""
        venv = folder.shared / "venv"
        make_environment(venv, self.python, self._interpreter)
        (folder.inbox / "wheels").mkdir()
        has_pip = any(wheel.name.startswith("pip-") for wheel in wheels)
        for wheel in (*wheels, *([] if has_pip else self._resolved(["pip"]))):
            install_wheel(wheel, venv, self.python, VENV)
            shutil.copyfile(wheel, folder.inbox / "wheels" / wheel.name)

    @contextmanager
    def bed(self, wheel: Path, folder: JobFolder, scratch: Path) -> Iterator[TestBed]:
        """`wheel` may take from the system what ours bundles. The build's packages then supply that.

        One that was built in `scratch` is not repaired, and so also needs that build's `$PREFIX`.
        """
        test, env = self.test, ENVIRONMENT
        packages = test.build.recipe.test.system_packages.apt
        if outline_of(wheel).left_to_the_system:
            packages += system_packages_of(test.build.recipe, test.build.libraries(test.run.workspace)).apt
        if wheel.is_relative_to(scratch) and (build := JobFolder(scratch)).names("prefix"):
            copy_tree(build.shared / "prefix", folder.shared / "prefix")
            env = env | {"LD_LIBRARY_PATH": f"{PREFIX}/lib:{PREFIX}/lib64"}
        with self._opened(folder, packages, network=test.plan.network) as bed:
            yield replace(bed, env=variables_of(test, env))

    def emulate(self, bed: TestBed) -> None:
        """From now on, the environment's Python runs under QEMU, and so does each one that a test starts."""
        launcher = f'#!/bin/sh\nexec {_QEMU} -cpu max -0 {VENV}/bin/python {self._interpreter} "$@"\n'
        script = f'cd {VENV}/bin && for name in python*; do rm "$name"; printf %s "$1" >"$name"; done'
        bed.execute(
            "emulating upstream's Python", ["sh", "-ec", f"{script}; chmod +x python*", "sh", launcher]
        )

    @property
    def _target(self) -> TargetPython:
        version = f"3.{minor_of(self.python)}.99"
        return TargetPython(self.python, version, DEBIAN.glibc_minor, machine=platform.machine())

    @property
    def _where(self) -> str:
        return f"{self.python} on {platform.machine()}"

    @property
    def _interpreter(self) -> str:
        return judges_interpreter(self.python)

    def _published(self, name: str, version: str) -> Path | None:
        fitting = {}
        for file in release_of(self.test.finder.indexes, name, version).files:
            if rank := self._target.rank_of(file.filename):
                fitting[rank] = file
        if not fitting:
            return None
        best = fitting[max(fitting)]
        return download(self.test.run.workspace.cache, best.url, best.sha256, best.filename)

    def _resolved(self, requirements: Sequence[str]) -> list[Path]:
        wheels = resolve(requirements, self._target, self.test.finder.indexes, self.test.run.workspace.cache)
        return [wheel.path for wheel in wheels]

    @contextmanager
    def _opened(
        self, folder: JobFolder, packages: Sequence[str], *, network: bool, more: Sequence[Mount] = ()
    ) -> Iterator[TestBed]:
        spec, log = replace(self.test.spec, shell_on_failure=None), self.test.log
        try:
            image = judge_image(spec.engine, self.python, packages, log.write)
        except InputError as error:
            raise NoJudgeError(error.message) from error
        mounts = [*folder.mounts, *more, *([Mount(qemu, _QEMU)] if (qemu := host_qemu()) else [])]
        with spec.engine.container(image, mounts, network=network, memory=spec.memory) as container:
            yield TestBed(spec, container, folder, {}, log)

    def _built_from_source(self, folder: JobFolder) -> Path:
        """By pip, with the recipe's scripts and settings. Of that build's environment nothing is kept."""
        test, recipe = self.test, self.test.build.recipe
        test.log.tell(f"upstream has no wheel for {self._where}, so the source is built for that")
        asked = [text.replace("{version}", recipe.version) for text in recipe.build.requires]
        options = []
        for key, values in recipe.build.config_settings.items():
            options += [
                f"--config-settings={key}={each}"
                for each in ([values] if isinstance(values, str) else values)
            ]
        pip = shlex.join([*_PIP_WHEEL, *options, "."])
        copy_tree(self.project.root, folder.shared / "src")
        if (resources := self.project.root.with_name("resources")).is_dir():
            copy_tree(resources, folder.shared / "resources")
        for name in ("prefix", "wheels"):
            (folder.shared / name).mkdir()
        try:
            self.install(self._resolved(["wheel", *self.project.requires, *asked]), folder)
            for library in plan_libraries(test.run.workspace, test.build.libraries(test.run.workspace)):
                self._build_library(library, folder)
            with self._workbench(recipe, folder, network=recipe.build.network) as bed:
                for script in (recipe.build.before_all, recipe.build.before_each, recipe.build.run or pip):
                    command = bash(f"cd {shlex.quote(self.project.folder)}\n{script}")
                    replace(bed, env=expand(recipe.env, bed.env)).execute("its build", command)
        except FailedError as error:
            raise NoJudgeError(f"upstream has no wheel for {self._where}, and {error.message}") from error
        return _wheel_in(folder, f"upstream has no wheel for {self._where}")

    def _requirement_from_source(self, pin: Requirement, scratch: Path) -> Path:
        """By pip alone, with no recipe."""
        problem = f"{pin.name} {pin.version} has no wheel for {self._where}"
        sdist = release_of(self.test.finder.indexes, pin.name, pin.version).sdist
        if sdist is None:
            raise NoJudgeError(problem)
        self.test.log.tell(f"{problem}, so its source is built for that")
        folder = JobFolder.create(scratch)
        file = download(self.test.run.workspace.cache, sdist.url, sdist.sha256, sdist.filename)
        Archive(file, sdist.filename).unpack(folder.shared / "src")
        env = script_variables(ENVIRONMENT, VENV, pin.version, "", self.test.spec.cores)
        try:
            self.install(self._resolved(["wheel", *project_in(folder.shared / "src", ".").requires]), folder)
            with self._opened(folder, (), network=False) as bed:
                replace(bed, env=env, cwd=SRC_DIR).execute("its build", [*_PIP_WHEEL, "."])
        except FailedError as error:
            raise NoJudgeError(f"{problem}, and {error.message}") from error
        return _wheel_in(folder, problem)

    @contextmanager
    def _workbench(self, recipe: Pinned, folder: JobFolder, *, network: bool = False) -> Iterator[TestBed]:
        """A container to build the package or one of its libraries in, with that recipe's downloads."""
        test = self.test
        libraries = test.build.libraries(test.run.workspace)
        packages = [
            *_TO_BUILD,
            *["meson"] * bool(libraries),
            *system_packages_of(test.build.recipe, libraries).apt,
        ]
        downloads = fetch_downloads(recipe.downloads, test.run.workspace.cache)
        outside = Outside(folder, test.log, self._interpreter, downloads, network)
        env = build_variables(
            script_variables(ENVIRONMENT, VENV, recipe.version, "", test.spec.cores), _ANY_TIME
        )
        env |= outside.variables(env["PATH"]) | replacing_fetch_content(recipe.resources, folder)
        with self._opened(folder, packages, network=network, more=outside.mounts) as bed:
            assert isinstance(bed.machine, Container)
            with outside.serving(bed.machine):
                yield replace(bed, env=env | {"PIP_NO_INDEX": "1"}, cwd="/")

    def _build_library(self, library: PlannedLibrary, package: JobFolder) -> None:
        """Into the `$PREFIX` of the package's folder. Nothing of it is kept for a later run."""
        recipe, sources = library.recipe, library.fetch(self.test.run.workspace)
        with self.test.spec.engine.folder() as root:
            folder = JobFolder.create(root)
            source = folder.shared / "src"
            unpack_sources(sources, source, folder.shared / "resources")
            apply_patches(sources, source, self.test.log.line)
            copy_tree(package.shared / "prefix", folder.shared / "prefix")
            with self._workbench(recipe, folder) as bed:
                env = commands.variables_of(recipe, bed.env)
                command = commands.command_of(recipe, source, env)
                replace(bed, env=env, cwd=commands.folder_of(recipe)).execute(f"its {library.label}", command)
            if folder.names("prefix"):  # which refuses a link in its place
                copy_tree(folder.shared / "prefix", package.shared / "prefix")


def _wheel_in(folder: JobFolder, problem: str) -> Path:
    for name in folder.names("wheels", ".whl"):
        return folder.copy_out(f"wheels/{name}", folder.private / name)
    raise NoJudgeError(f"{problem}, and its build left none")
