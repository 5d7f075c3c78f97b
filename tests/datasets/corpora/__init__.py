"""Tests of `harness_datasets.corpora`."""
