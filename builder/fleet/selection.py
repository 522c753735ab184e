"""Which builds `--all` and `--released` stand for."""

from collections.abc import Sequence

from builder.errors import InputError
from builder.pipeline.plan import Build, Options, plan_builds
from builder.recipe.loading import recipe_files
from builder.recipe.spec import Spec
from builder.workspace import Workspace


def select_builds(
    workspace: Workspace, specs: Sequence[Spec], options: Options, *, everything: bool, released: bool
) -> tuple[list[Build], list[str]]:
    """The builds, and the packages that were left out as deprecated."""
    if everything == bool(specs):
        problem = "--all and a SPEC exclude each other" if everything else "nothing to build"
        raise InputError(problem, "name a package, or give --all")
    if everything and options.trial:
        raise InputError(f"{options.trial} is for one package", "name it in place of --all")
    files = recipe_files(workspace.recipes) if everything or released else {}
    if everything and not files:
        raise InputError(f"{workspace.recipes}: there is no recipe", "`rvwheels new NAME` writes one")
    specs = specs or [Spec(name) for name in sorted(files)]
    if released:
        specs = [Spec(spec.name, spec.glob or "*") if spec.name in files else spec for spec in specs]
    builds = plan_builds(workspace, specs, options)
    if not everything:
        return builds, []
    deprecated = sorted({build.recipe.canonical_name for build in builds if build.recipe.deprecated})
    return [build for build in builds if not build.recipe.deprecated], deprecated
