"""Twins: builds for the host's CPU of an image's own tools, mounted over them."""
