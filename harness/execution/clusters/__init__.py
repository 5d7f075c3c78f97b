"""Cluster backends: local, SLURM, Kubernetes and existing Dask clusters."""
