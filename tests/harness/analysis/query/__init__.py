"""Tests of `harness.analysis.query`."""
