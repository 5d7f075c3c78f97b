"""Tests of the `neural` method."""
