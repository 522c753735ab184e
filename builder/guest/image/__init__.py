"""The image step: making an image, adding packages to it, and asking what it holds."""
