"""Tests of `harness_datasets.formats`."""
