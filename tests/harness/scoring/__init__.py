"""Tests of `harness.scoring`."""
