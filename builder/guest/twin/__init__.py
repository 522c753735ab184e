"""Running Python on the host's CPU in place of the image's, and checking a twin before it is used."""
