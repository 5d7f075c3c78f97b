"""Tests of sweep planning."""
