"""Tests of `harness.dependencies`."""
