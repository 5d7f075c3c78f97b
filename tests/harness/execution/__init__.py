"""Tests of `harness.execution`."""
