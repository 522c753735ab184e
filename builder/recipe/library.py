"""Every field of a library recipe, `recipes/libraries/NAME.yaml`."""

from typing import Literal

from pydantic import Field

from builder.recipe import values as v
from builder.recipe.model import Ingredients, Pin, Pinned, Section, Versioned

BuildSystem = Literal["cmake", "meson", "autotools"]


class LibraryBuild(Section):
    system: BuildSystem | None = Field(None, description="Default: the first of these that the source has.")
    options: tuple[v.Text, ...] = Field(
        (), description="For `cmake`, `meson setup` or `configure`. `$NAME` is expanded."
    )
    run: v.Text = Field("", description="Bash that installs to `$PREFIX`, in place of a known build system.")


class LibraryFields(Ingredients):
    """What a library recipe sets, and a version may override."""

    license_files: tuple[v.InsidePath, ...] = Field(
        (), description="Further licence texts in the source, beyond those with a usual name."
    )
    build: LibraryBuild = Field(default_factory=LibraryBuild)


class LibraryVersion(Pin, LibraryFields):
    pass


class PinnedLibrary(Pinned, LibraryVersion):
    """One version of a library recipe, its overrides merged in."""

    @property
    def label(self) -> str:
        return f"{self.canonical_name} {self.version}"


class LibraryRecipe(Versioned, LibraryFields):
    """How to build one library for riscv64."""

    name: v.PackageName = Field(description="The name that other recipes give under `libraries`.")
    versions: dict[v.VersionText, LibraryVersion] = Field(
        min_length=1, description="Each version's pin, and any field that it overrides."
    )

    def at(self, version: str) -> PinnedLibrary:
        return PinnedLibrary.model_validate(self.fields_at(version))
