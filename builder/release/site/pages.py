"""The ledger as a static site: a simple index for installers, and pages for people."""

import filecmp
import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.resources import files as package_files
from pathlib import Path

from builder.disk import replacing, write_atomically
from builder.errors import InputError
from builder.recipe.loading import load_recipe, recipe_files
from builder.release.ledger import ledger_names, read_ledger
from builder.release.site.package_view import TO_ROOT, PackageView, view_of
from builder.release.site.simple_index import project_page, render_page, root_page
from builder.workspace import Workspace

MANIFEST = ".rvwheels-site.json"
"""Lists what the last run wrote, which is all that the next one may replace or remove."""

Content = bytes | Path


def write_site(workspace: Workspace, out: Path, title: str, base_url: str | None) -> list[PackageView]:
    recipes = recipe_files(workspace.recipes)
    packages = [
        view_of(workspace, name, read_ledger(workspace, name), load_recipe(path) if path else None)
        for name in ledger_names(workspace)
        for path in [recipes.get(name)]
    ]
    _synchronize(out, _contents(packages, title, base_url))
    return packages


def _contents(packages: Sequence[PackageView], title: str, base_url: str | None) -> dict[str, Content]:
    shared = {"title": title, "index_url": shlex.quote(f"{base_url}/simple/") if base_url else None}
    static = package_files("builder.release.site") / "static"
    site: dict[str, Content] = {file.name: file.read_bytes() for file in static.iterdir()}
    site[".nojekyll"] = b""
    for package in packages:
        site |= package.copies
        page = render_page("package.html", package=package, root=TO_ROOT, **shared)
        site[f"packages/{package.name}/index.html"] = page
        # uv looks no further than the first index that has a page for a project, even an empty one.
        if package.links:
            site[f"simple/{package.name}/index.html"] = project_page(package.name, package.links)
    site["simple/index.html"] = root_page(package.name for package in packages if package.links)
    site["index.html"] = render_page("packages.html", packages=packages, root="./", **shared)
    return site


def _synchronize(out: Path, site: Mapping[str, Content]) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    earlier = _written_earlier(out)
    # A file that is there with the right content, such as a wheel of a `dir:` target, does not become ours.
    changed = [name for name, content in site.items() if not _holds(out / name, content)]
    if foreign := [name for name in changed if name not in earlier and (out / name).exists()]:
        raise InputError(
            f"{out / foreign[-1]} was not written by `rvwheels index`",
            "move it away, or choose another --out",
        )
    owned = earlier | set(changed)
    _write_manifest(out, owned)
    for name in changed:
        with replacing(out / name) as partial:
            if isinstance(content := site[name], Path):
                shutil.copyfile(content, partial)
            else:
                partial.write_bytes(content)
    for name in owned - site.keys():
        (out / name).unlink(missing_ok=True)
        with suppress(OSError):  # up to the first folder that holds something else
            for folder in Path(name).parents[:-1]:
                (out / folder).rmdir()
    _write_manifest(out, owned & site.keys())


def _holds(path: Path, content: Content) -> bool:
    if not path.is_file():
        return False
    return (
        filecmp.cmp(path, content, shallow=False)
        if isinstance(content, Path)
        else path.read_bytes() == content
    )


def _write_manifest(out: Path, names: set[str]) -> None:
    write_atomically(out / MANIFEST, json.dumps(sorted(names), indent=0) + "\n")


def _written_earlier(out: Path) -> set[str]:
    try:
        names = json.loads((out / MANIFEST).read_bytes())
        return {name for name in names if out.resolve() in (out / name).resolve().parents}
    except FileNotFoundError:
        return set()
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{out / MANIFEST}: not a list of files", "remove the folder, and run again"
        ) from error
