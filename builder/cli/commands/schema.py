from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, print_json


def command(
    library: Annotated[bool, typer.Option("--library", help="That of a library recipe.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the JSON Schema of a recipe, for editors."""
    from builder.recipe.library import LibraryRecipe
    from builder.recipe.model import Recipe

    schema = (LibraryRecipe if library else Recipe).model_json_schema()
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema)
