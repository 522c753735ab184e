"""Finding the image or the commit that broke a build."""
