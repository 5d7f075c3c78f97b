"""Code that runs on workers: the runner process, its supervisor and preflight checks."""
