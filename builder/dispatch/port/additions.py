"""What upstream's wheel holds of its libraries and the project's build does not pack: for `repair.add`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from builder.dispatch.port.libraries import LibraryChooser, package_of
from builder.dispatch.port.survey import Survey
from builder.pipeline.environment.variables import PREFIX
from builder.recipe.changes import RecipeChange
from builder.record import BundledLibrary
from builder.wheel.libraries import library_name

_ARCHITECTURE = re.compile(r"[-_.]?(?:x86[_-]64|amd64|aarch64)")
# In demo/lib/include/spatialindex/capi.h, this finds the folder, and where a library installs it.
_OF_A_PREFIX = re.compile(r"(.*?/((?:include|share)/[^/]+))(?:/.*)?")


def for_ctypes(survey: Survey, chooser: LibraryChooser) -> Iterator[RecipeChange]:
    """Each library goes where upstream's wheel has it, since that is where the project looks."""
    for member in sorted(survey.upstream.loaded) if survey.upstream else ():
        name = library_name(_ARCHITECTURE.sub("", member))
        package = package_of(name, chooser.finder)
        if package.apt and not survey.tree.vendors(name):
            reason = f"upstream's wheel has lib{name}, for the project to load"
            place = re.sub(r"x86_64|aarch64", "riscv64", member)
            loaded = _loaded_by(survey, chooser.finder.libraries_in(package.apt)) or name
            yield from chooser.changes_for(package, reason)
            yield RecipeChange(("repair", "add", place), f"lib{loaded}.so", reason)


def _loaded_by(survey: Survey, libraries: Sequence[str]) -> str | None:
    """A C++ library's C interface is often one of its own, which upstream's wheel may have renamed."""
    code = "".join(path.read_text(errors="replace") for path in survey.root.rglob("*.py") if path.is_file())
    named = [
        name for name in libraries if re.search(rf"""["'](?:lib)?{re.escape(name)}(?:\.so|["'])""", code)
    ]
    return max(named, key=len, default=None)


def for_lacking_data(lacking: Sequence[str], bundled: Sequence[BundledLibrary]) -> Iterator[RecipeChange]:
    """Folders that a bundled library names, or that lie in upstream's wheel as they do in a prefix."""
    places: dict[str, str] = {}
    for library in bundled:
        for folder, largest in library.outside_files:
            for path in map(PurePosixPath, lacking):
                if path.name == largest and PurePosixPath(folder).name != largest:
                    places[str(path.parent)] = re.sub(f"^({PREFIX}|/usr)/", "", folder)
    for found in filter(None, map(_OF_A_PREFIX.fullmatch, lacking)):
        places.setdefault(found[1], found[2])
    for place, origin in places.items():
        yield RecipeChange(("repair", "add", place), origin, "upstream's wheel has these files of a library")
