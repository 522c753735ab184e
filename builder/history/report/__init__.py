"""Reports on past jobs."""
