"""The `CorpusIndex` that layout readers populate, and its validation into a `Dataset`."""
