"""Tests of `harness_datasets`."""
