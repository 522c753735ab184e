"""The steps from a recipe to a tested wheel."""
