"""Readers for on-disk corpus layouts. Each one returns a `CorpusIndex`."""
