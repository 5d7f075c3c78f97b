"""Tests of the binary-key engine."""
