"""The steps that a build does once: image, patch and before-all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from builder.cache import key_of
from builder.containers.engine.client import Engine
from builder.containers.facts import Image
from builder.containers.images.holds import held_id
from builder.containers.images.layers import with_packages
from builder.containers.images.managers import manager_of
from builder.containers.images.pythons import with_pythons
from builder.containers.images.store import with_layer
from builder.containers.job_folder import JobFolder
from builder.containers.spec import ContainerSpec, Shell
from builder.containers.twin.toolchain import Toolchain, get_toolchain
from builder.pipeline.environment.compiler_cache import count_hits
from builder.pipeline.environment.project import SourceTree
from builder.pipeline.environment.variables import SHARED_VENV
from builder.pipeline.events import Listener, Log
from builder.pipeline.plan import Budget, PlannedBuild
from builder.pipeline.results import Platform
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.pipeline.steps.requirements import install_requirements
from builder.recipe.model import PinnedRecipe, SystemPackages
from builder.record import Acceleration, CacheUse, ImageUsed
from builder.sources.libraries import system_packages_of
from builder.sources.tree import Sources, apply_patches, unpack_sources


@dataclass(frozen=True)
class BuildImages:
    used: ImageUsed
    to_build: Image
    to_test: Image
    toolchain: Toolchain

    @property
    def acceleration(self) -> Acceleration:
        return self.toolchain.acceleration

    @property
    def platform(self) -> Platform:
        return Platform.of(self.used, self.acceleration)

    def specs(
        self, engine: Engine, budget: Budget, shell: Shell | None
    ) -> tuple[ContainerSpec, ContainerSpec]:
        """For one job's build, and for its tests."""
        spec = ContainerSpec(
            engine, self.to_build, self.toolchain, budget.cores_each, budget.memory_each, shell
        )
        return spec, replace(spec, image=self.to_test)


def get_images(run: Run, build: PlannedBuild, log: Log) -> BuildImages:
    base = run.engine.image(build.image, build.reference)
    engine, recipe = run.engine.open(), build.recipe
    packages = system_packages_of(recipe, build.libraries(run.workspace))
    plain = with_pythons(engine, base, build.pythons).without_repos(packages.disable_repos)
    if not build.takes_updates:
        plain = replace(plain, updating="never")
    elif _must_ask_anew(run, packages, plain):
        plain = replace(plain, updating="now")
    if build.layer and held_id(engine, build.layer):
        to_build = replace(with_layer(engine, plain, build.layer, build.layer), updating="never")
    else:
        to_build = with_packages(engine, plain, packages, log.write)
    to_test = with_packages(engine, plain, recipe.test.system_packages, log.write)
    toolchain = get_toolchain(engine, to_build, run.accel, build.gcc)
    log.line(f"image {base.reference} ({base.digest}), compiler: {toolchain.acceleration.used}")
    used = ImageUsed(
        name=build.image,
        reference=base.reference,
        digest=base.digest,
        layer=to_build.id,
        packages=key_of(to_build.facts.packages)[:16],
        checked=to_build.check.mark,
        unchecked=to_build.check.problem,
    )
    return BuildImages(used, to_build, to_test, toolchain)


def plain_spec(run: Run, image: str, reference: str, pythons: Sequence[str]) -> ContainerSpec:
    """The image with these Pythons and nothing of a recipe's, for a container that compiles nothing."""
    base, engine = run.engine.image(image, reference), run.engine.open()
    toolchain = get_toolchain(engine, base, run.accel)
    return ContainerSpec(engine, with_pythons(engine, base, pythons), toolchain, run.cores)


def _must_ask_anew(run: Run, packages: SystemPackages, image: Image) -> bool:
    """An answer of some hours ago will not do for a build that installs libraries or replaces a release."""
    manager = manager_of(image)
    if manager is None or manager.is_quick_to_ask:
        return False  # then every run asks anyway
    return packages.installs_any or run.options.force or run.options.build_tag is not None


def lay_out(sources: Sources, folder: JobFolder, log: Log) -> SourceTree:
    unpack_sources(sources, folder.shared / "src", folder.shared / "resources")
    apply_patches(sources, folder.shared / "src", log.line)
    for name in ("prefix", "wheels"):
        (folder.shared / name).mkdir()
    return SourceTree(folder.shared / "src", sources.subdir, sources.origin.commit)


def with_config_settings(build: PlannedBuild) -> PinnedRecipe:
    """The recipe as the driver gets it. The record keeps a requirements file's settings apart."""
    settings = dict(build.recipe.build.config_settings)
    for key, values in build.config_settings.items():
        settings[key] = values[0] if len(values) == 1 else values
    section = build.recipe.build.model_copy(update={"config_settings": settings})
    return build.recipe.model_copy(update={"build": section})


@contextmanager
def after_before_all(
    run: Run, build: PreparedBuild, log: Log, listener: Listener
) -> Iterator[tuple[PreparedBuild, CacheUse]]:
    """Run it with the whole budget, and keep its container as the image that every job starts from."""
    engine, budget = build.spec.engine, build.budget
    alone = replace(build, spec=replace(build.spec, cores=budget.cores, memory=budget.memory))
    with engine.folder() as root, engine.temporary_reference() as snapshot:
        environment = install_requirements(
            run,
            alone,
            build.building[0],
            build.driver.before_all_requirements(build.building[0]),
            root,
            log,
            listener,
            venv=SHARED_VENV,
        )
        with environment.container() as container:
            build.driver.before_all(environment, container)
            container.commit(snapshot)
        before = build.spec.image
        image = replace(before, id=engine.image_id(snapshot) or snapshot, pristine_id=before.id)
        after = replace(build, spec=replace(build.spec, image=image), folder=environment.folder)
        yield after, count_hits(environment.folder)
