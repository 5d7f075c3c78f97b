"""Tests of `harness.analysis.aspg`."""
