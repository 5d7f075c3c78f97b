"""Tests of the `harness_engines` package."""
