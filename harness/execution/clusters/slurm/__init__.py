"""The SLURM backend, which runs workers as batch jobs."""
