"""Finding recipe files and turning them into models, with errors that name file, line, field and fix."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from builder.disk import listed
from builder.errors import InputError
from builder.recipe.consistency import Problem, inconsistencies
from builder.recipe.document import Document, Location, read_document
from builder.recipe.library import LibraryRecipe
from builder.recipe.model import Recipe

MAX_PROBLEMS_SHOWN = 20

_EXPECTED = {
    "string_type": "must be text; put it in quotes",
    "tuple_type": "must be a list; write it like [a, b]",
    "dict_type": "must be a map; write it like {key: value}",
    "model_type": "must be a map; write it like {key: value}",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number",
    "too_short": "must not be empty",
}
LIBRARIES = "libraries"
"""The folder of library recipes, inside that of recipes."""

AnyRecipe = Recipe | LibraryRecipe
Model = TypeVar("Model", bound=AnyRecipe)


def yaml_files(folder: Path) -> list[Path]:
    paths = listed(folder)
    return [path for path in paths if path.suffix.lower() in (".yaml", ".yml") and path.name[0] != "."]


def recipe_files(folder: Path) -> dict[str, Path]:
    """The recipe files in `folder`, by canonical package name."""
    found: dict[str, Path] = {}
    for path in yaml_files(folder):
        other = found.setdefault(canonicalize_name(path.stem), path)
        if other != path:
            raise InputError(f"{label_of(other)} and {label_of(path)} are for one package", "keep only one")
    return found


def chosen_files(folder: Path, names: Sequence[str]) -> list[Path]:
    """The files of the named recipes, or all files, with those of libraries. An unknown name is an error."""
    files = [*yaml_files(folder), *yaml_files(folder / LIBRARIES)]
    known = {canonicalize_name(path.stem) for path in files}
    # Shells and commit hooks hand over file names.
    wanted = {
        canonicalize_name(Path(name).stem if name.endswith((".yaml", ".yml")) else name) for name in names
    }
    for name in sorted(wanted - known):
        nearest = difflib.get_close_matches(name, known, 1)
        hint = f'did you mean "{nearest[0]}"?' if nearest else "`rvwheels new NAME` writes one"
        raise InputError(f'there is no recipe for "{name}" in {folder}', hint)
    return [path for path in files if not wanted or canonicalize_name(path.stem) in wanted]


def label_of(path: Path) -> str:
    return "/".join(path.parts[-3:] if is_library_file(path) else path.parts[-2:])


def is_library_file(path: Path) -> bool:
    return path.parent.name == LIBRARIES


def model_of(label: str) -> type[AnyRecipe]:
    return LibraryRecipe if is_library_file(Path(label)) else Recipe


def find_recipe(folder: Path, name: str) -> Recipe | None:
    path = recipe_files(folder).get(canonicalize_name(name))
    return load_recipe(path) if path else None


def find_library(recipes: Path, name: str) -> LibraryRecipe | None:
    path = recipe_files(recipes / LIBRARIES).get(canonicalize_name(name))
    return load_as(LibraryRecipe, path) if path else None


def load_recipe(path: Path) -> Recipe:
    return load_as(Recipe, path)


def load_as(model: type[Model], path: Path) -> Model:
    return read_as(model, read_document(path, label_of(path)), path.stem)


def recipe_from(document: Document, file_stem: str | None = None) -> Recipe:
    return read_as(Recipe, document, file_stem)


def read_as(model: type[Model], document: Document, file_stem: str | None = None) -> Model:
    recipe, problems = examine(model, document, file_stem)
    if problems or recipe is None:
        lines = [f"{document.where(location)}: {message}" for location, message in problems]
        more = f"`rvwheels lint` lists all {len(lines)} problems" if len(lines) > MAX_PROBLEMS_SHOWN else None
        raise InputError("\n".join(lines[:MAX_PROBLEMS_SHOWN]), more)
    return recipe


def examine(
    model: type[Model], document: Document, file_stem: str | None = None
) -> tuple[Model | None, list[Problem]]:
    """Every problem in the order of the file, and the recipe without its faulty fields, if one is left."""
    if not isinstance(document.data, dict):
        return None, [((), 'a recipe is a map with "name" and "versions"; `rvwheels new` writes one')]
    problems: list[Problem] = []
    recipe: Model | None = None
    try:
        recipe = _validated(model, document.data)
    except ValidationError as error:
        problems = [(details["loc"], describe(details, model)) for details in error.errors()]
        with suppress(ValidationError):
            recipe = _validated(model, _without(document.data, [location for location, _ in problems]))
    if recipe:
        # A version whose pin is misspelt also has no pin. Saying so would only hide the cause.
        explained = {location[:length] for location, _ in problems for length in (1, 2, 3)}
        if ("source",) in explained:
            explained |= {("versions", version) for version in recipe.versions}
        problems += [problem for problem in inconsistencies(recipe) if problem[0] not in explained]
        if file_stem and recipe.canonical_name != canonicalize_name(file_stem):
            fix = f"rename the file to {recipe.canonical_name}.yaml, or correct the name"
            problems.append(
                (("name",), f'"name" is "{recipe.name}", which is not the name of the file; {fix}')
            )
    return recipe, sorted(dict.fromkeys(problems), key=lambda problem: document.line(problem[0]))


def _validated(model: type[Model], data: dict[str, Any]) -> Model:
    return cast(Model, model.model_validate(data))


def _without(data: dict[str, Any], faulty: list[Location]) -> dict[str, Any]:
    below = defaultdict(list)
    for location in faulty:
        below[location[0] if location else None].append(location[1:])
    return {
        key: _without(value, below[key]) if key in below else value
        for key, value in data.items()
        if key not in below
        or (isinstance(value, dict) and all(rest and rest[0] in value for rest in below[key]))
    }


def describe(details: ErrorDetails, model: type[BaseModel] = Recipe) -> str:
    location = details["loc"]
    field = ".".join(part for part in location if isinstance(part, str) and "[" not in part)
    if details["type"] == "extra_forbidden":
        known = _field_names(model, location[:-1])
        nearest = difflib.get_close_matches(str(location[-1]).lower(), known, 1)
        fix = f'did you mean "{nearest[0]}"?' if nearest else f"the fields here are {', '.join(known)}"
        return f'unknown field "{location[-1]}"; {fix}'
    if details["type"] == "missing":
        return f'"{field}" is missing; add it'
    if details["type"] in _EXPECTED:
        return f'"{field}" {_EXPECTED[details["type"]]}'
    return f"{field}: {details['msg'].removeprefix('Value error, ')}"


def _field_names(model: type[BaseModel], location: Location) -> list[str]:
    parts = iter(location)
    for part in parts:
        annotation = model.model_fields[str(part).replace("-", "_")].annotation
        model = next(models_in(annotation))
        if annotation is not model:
            next(parts, None)  # the key of a map of sections
    return [field.alias or name for name, field in model.model_fields.items()]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
