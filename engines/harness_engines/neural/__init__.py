"""The `neural` engine: speaker embeddings of a few windows, extended by `auto`'s features."""
