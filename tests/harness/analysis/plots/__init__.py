"""Tests of the plot functions."""
