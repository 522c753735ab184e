"""`build PATH`: a project's checkout or sdist becomes a recipe, and is then built like any other."""
