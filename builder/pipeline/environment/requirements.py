"""Finding wheels for a job's requirements, and building those that have none for riscv64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.containers.spec import ContainerSpec
from builder.errors import FailedError, NotReadyError
from builder.pipeline.events import Log
from builder.pipeline.plan import Options, PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.release.wheelhouse import Wheelhouse
from builder.sources.download import cached_download, download
from builder.sources.index.listing import Indexes
from builder.sources.index.resolve import NoWheelError, ResolvedWheel, resolve, supports
from builder.sources.index.sdist import pin_of, sdists_by_version
from builder.sources.index.settings import configured_indexes


@dataclass(frozen=True)
class WheelFinder:
    run: Run
    build: PlannedBuild
    spec: ContainerSpec
    log: Log

    @property
    def indexes(self) -> Indexes:
        settings = self.run.workspace.settings
        return configured_indexes((*self.build.recipe.extra_indexes, *settings.extra_indexes))

    def wheels_for(
        self, requirements: Sequence[str], python: str, fixed: Sequence[Path] = ()
    ) -> tuple[ResolvedWheel, ...]:
        """The indexes first, then the wheelhouse, and only then a build."""
        run, target = self.run, self.spec.facts.target(python)
        texts = [text.replace("{version}", self.build.recipe.version) for text in requirements]
        local = list(run.options.local_wheels)
        built: set[tuple[str, SpecifierSet]] = set()
        while True:
            try:
                return resolve(texts, target, self.indexes, run.workspace.cache, local=local, fixed=fixed)
            except NoWheelError as missing:
                usable = Wheelhouse(run.out).usable(missing.name)
                if delivered := [wheel for wheel in usable if wheel not in local]:
                    local += delivered
                elif (missing.name, missing.specifier) in built:
                    raise
                else:
                    built.add((missing.name, missing.specifier))
                    self._build(missing, python)

    def pinned_wheels(self) -> list[Path]:
        """For `verify`: the very files that the earlier job used."""
        run, found = self.run, []
        for pin in run.options.pins:
            listed = (file.url for file in self.indexes.files(pin.name) if file.filename == pin.filename)
            known = cached_download(run.workspace.cache, pin.sha256)
            url = known.as_uri() if known else next(listed, pin.url or (run.out / pin.filename).as_uri())
            found.append(download(run.workspace.cache, url, pin.sha256))
        return found

    def _build(self, missing: NoWheelError, python: str) -> None:
        run = self.run
        chain = (*self.build.needed_by, self.build.recipe.canonical_name)
        if missing.name in chain:
            cycle = " -> ".join([*chain[chain.index(missing.name) :], missing.name])
            raise FailedError(
                f"requirements form a cycle: {cycle}", "supply one of them through extra-indexes"
            )
        if not run.options.build_deps:
            raise FailedError(missing.message, f"build {missing.name} first, or leave out --no-build-deps")
        recipe = self._recipe_for(missing, python)
        self.log.tell(f"{missing.message}; building {recipe.name} {recipe.version} first")
        options = Options((python,), self.build.image, run.accel, run.out, self.spec.cores)
        build = replace(plan_build(run.workspace, recipe, options), needed_by=chain)
        for result in run.build_requirement(replace(run, options=options), build):
            self.spec.engine.raise_if_stopped()
            if not result.wheels:
                cause = result.record.failure.message if result.record.failure else result.record.reason
                kind = NotReadyError if result.exit_code == NotReadyError.exit_code else FailedError
                raise kind(
                    f"the requirement {build.label} was not built: {cause}", f"see {result.record.log}"
                )

    def _recipe_for(self, missing: NoWheelError, python: str) -> PinnedRecipe:
        recipe = find_recipe(self.run.workspace.recipes, missing.name)
        if recipe and (versions := list(missing.specifier.filter(recipe.versions))):
            return recipe.at(max(versions, key=Version))
        target = self.spec.facts.target(python)
        sdists = sdists_by_version(
            file for file in self.indexes.files(missing.name) if supports(file, target)
        )
        usable = list(
            missing.specifier.filter(version for version, file in sdists.items() if not file.yanked)
        )
        if not usable:
            raise FailedError(
                f"{missing.message}, and no recipe or sdist to build it from",
                "check its name, or add a recipe",
            )
        pin = {"version": str(max(usable)), "sha256": pin_of(sdists[max(usable)])}
        if recipe and not (recipe.source.git or recipe.source.url or recipe.source.path):
            # Another version than the recipe pins still needs the recipe's libraries and flags.
            return PinnedRecipe.model_validate(recipe.model_dump(exclude={"versions"}) | pin)
        return PinnedRecipe.model_validate(
            {"name": missing.name, "extra-indexes": self.build.recipe.extra_indexes} | pin
        )
