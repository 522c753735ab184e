"""All that a lesson may go by."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from builder.diagnosis.explain import Explanation, explain_log
from builder.dispatch.port.libraries import LibraryChooser
from builder.dispatch.port.packages import PackageFinder
from builder.dispatch.port.survey import Survey
from builder.pipeline.events import Sought
from builder.recipe.changes import RecipeChange
from builder.recipe.model import PinnedRecipe
from builder.record import Record
from builder.sources.build_scripts import build_scripts
from builder.sources.index.listing import Indexes
from builder.sources.index.settings import configured_indexes
from builder.sources.layout import entries
from builder.workspace import Workspace

_LOG_END = 1 << 13
_LARGEST_TEXT = 4 << 20


@dataclass(frozen=True)
class Clues:
    record: Record
    """Of the job that failed."""
    recipe: PinnedRecipe
    changes: tuple[RecipeChange, ...]
    """What porting had put in that recipe."""
    survey: Survey
    chooser: LibraryChooser
    watch: Callable[[], Sought]
    """It may have to run the build once more."""

    @property
    def finder(self) -> PackageFinder:
        return self.chooser.finder

    @property
    def workspace(self) -> Workspace:
        return self.chooser.workspace

    @property
    def indexes(self) -> Indexes:
        return configured_indexes((*self.recipe.extra_indexes, *self.workspace.settings.extra_indexes))

    @property
    def log(self) -> Path:
        return Path(self.record.log or "")

    @cached_property
    def found(self) -> Explanation:
        return explain_log(self.log)

    @cached_property
    def log_end(self) -> str:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - _LOG_END))
            return file.read().decode(errors="replace")

    @cached_property
    def scripts(self) -> dict[str, str]:
        """The source's build scripts by their paths, and the recipe's own."""
        own = self.recipe.build
        texts = (own.before_all, own.before_each, own.run, *own.cibuildwheel_variables.values())
        return {**build_scripts(self.survey.root), "recipe": "\n".join(texts)}

    def found_in_the_source(self, pattern: str) -> re.Match[str] | None:
        """The scripts are searched first, and then every other file."""
        files = (path for path in entries(self.survey.root) if not path.is_symlink() and path.is_file())
        others = (path.read_text(errors="replace") for path in files if path.stat().st_size <= _LARGEST_TEXT)
        matches = (re.search(pattern, text) for text in chain(self.scripts.values(), others))
        return next(filter(None, matches), None)

    def remark(self, text: str) -> None:
        """For the person who takes over, should the port get stuck."""
        self.chooser.remark(text)
