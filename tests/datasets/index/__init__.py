"""Tests of `harness_datasets.index`."""
