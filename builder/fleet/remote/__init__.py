"""Builds on other machines, through Dask or Slurm."""
