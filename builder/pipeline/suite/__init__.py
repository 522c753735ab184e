"""A project's own tests: finding them, running them, and letting upstream's wheel judge those that fail."""
