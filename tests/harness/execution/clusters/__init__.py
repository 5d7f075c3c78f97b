"""Tests of the cluster backends."""
