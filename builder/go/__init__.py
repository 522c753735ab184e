"""Go in a build: the release, its modules, and their licences."""
