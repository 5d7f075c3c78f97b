"""Tests of just-in-time compilation."""
