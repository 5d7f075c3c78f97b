"""Tests of the paper reproductions."""
