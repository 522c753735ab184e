"""Getting sources onto the host: indexes, archives, git and patches."""
