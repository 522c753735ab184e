"""Recipes: their model, and loading them."""
