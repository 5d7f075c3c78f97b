"""Combination of several hypotheses for one recording."""
