"""Getting things onto the host: indexes, archives, git, patches, Debian's packages and GitHub."""
