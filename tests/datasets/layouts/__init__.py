"""Tests of `harness_datasets.layouts`."""
