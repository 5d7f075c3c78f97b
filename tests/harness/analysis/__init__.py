"""Tests of `harness.analysis`."""
