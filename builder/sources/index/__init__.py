"""Package indexes: their files, sdists, and resolving requirements."""
