"""Integration tests on SLURM and Kubernetes, run by cluster/rigs/test.sh."""
