"""Tests of `harness_datasets.audio`."""
