"""Clusters: the executors that send builds to Dask and Slurm, and what is kept of failed jobs."""
