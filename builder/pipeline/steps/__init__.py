"""The steps. Each takes frozen values and returns one; `preparation.py` and `job.py` call them in order."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from builder.containers.engine.container import Mount
from builder.containers.job_folder import JobFolder
from builder.containers.spec import ContainerSpec
from builder.go.supply import GoSupply
from builder.pipeline.drivers import Driver
from builder.pipeline.environment.project import SourceTree
from builder.pipeline.plan import Budget, PlannedBuild
from builder.pipeline.results import Platform
from builder.recipe.model import PinnedRecipe
from builder.sources.tree import Sources
from builder.store.libraries import BuiltLibrary


@dataclass(frozen=True)
class PreparedBuild:
    """What the jobs of one build start from."""

    plan: PlannedBuild
    building: tuple[str, ...]
    """The Pythons whose jobs no stored result has answered."""
    sources: Sources
    tree: SourceTree
    driver: Driver
    spec: ContainerSpec
    test_spec: ContainerSpec
    """Without the recipe's system packages, and without what `before-all` did."""
    folder: JobFolder
    """Each job starts from its own copy."""
    budget: Budget
    platform: Platform
    rust: tuple[Mount, ...] = ()
    """The toolchain and the crates, if the build has Rust."""
    go: GoSupply | None = None
    libraries: tuple[BuiltLibrary, ...] = ()

    @property
    def recipe(self) -> PinnedRecipe:
        return self.plan.recipe

    @property
    def required_names(self) -> set[str]:
        """Of the build requirements that the project and the recipe declare."""
        texts = (*self.driver.project.requires, *self.recipe.build.requires)
        return {canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]) for text in texts}
