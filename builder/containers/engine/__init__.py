"""Docker or Podman: what the host needs for it, the connection, and its containers."""
