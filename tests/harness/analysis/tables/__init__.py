"""Tests of `harness.analysis.tables`."""
