"""The run store: the journal on disk, and the results that are derived from it."""
