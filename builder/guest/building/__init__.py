"""The build step: calling the project's backend and its scripts."""
