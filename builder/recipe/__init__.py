"""Recipes: their model, loading, lint and generation."""
