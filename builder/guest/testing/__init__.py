"""The test step: importing modules, loading libraries and starting programs."""
