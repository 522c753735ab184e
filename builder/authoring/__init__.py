"""Writing and checking recipes: lint, new, outdated and import."""
