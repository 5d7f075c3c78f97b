"""Tests of `harness tune`."""
