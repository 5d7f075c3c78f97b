"""Benchmarks. Run one with `python -m tests.benchmarks.NAME`, or all with `make bench`."""
