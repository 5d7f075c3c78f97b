"""Tests of the `auto` method."""
