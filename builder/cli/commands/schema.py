from builder.cli.terminal import JsonFlag, print_json


def command(as_json: JsonFlag = False) -> None:
    """Print the JSON Schema of a recipe, for editors."""
    from builder.recipe.model import Recipe

    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema"} | Recipe.model_json_schema())
