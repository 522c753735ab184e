"""What a plan can tell of builds before they start: their recipes and their times."""

import tomllib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from builder.recipe.loading import recipe_files
from builder.sources.catalogue import shipped_recipe
from builder.store.code import SHIPPED
from builder.workspace import Workspace

BUILD_SECONDS = SHIPPED / "recipes/build-seconds.toml"


@dataclass(frozen=True)
class Outlook:
    workspace: Workspace

    def recipe(self, name: str) -> Literal["workspace", "catalogue", "port"]:
        if name in recipe_files(self.workspace.recipes):
            return "workspace"
        return "catalogue" if shipped_recipe(self.workspace, name) else "port"

    def seconds(self, name: str, python: str) -> float | None:
        """For one job: the workspace's own history, or else what the catalogue has measured."""
        own = self._history.get((name, python))
        return round(own, 1) if own else self._catalogue.get(name)

    @cached_property
    def _history(self) -> dict[tuple[str, str], float]:
        from builder.history.indexing import open_history
        from builder.history.queries import usual_seconds

        with open_history(self.workspace) as history:
            return usual_seconds(history)

    @cached_property
    def _catalogue(self) -> dict[str, float]:
        return tomllib.loads(BUILD_SECONDS.read_text())
