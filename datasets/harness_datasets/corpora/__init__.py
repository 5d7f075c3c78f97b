"""Corpora that are known by name: their readers, downloaders and locations."""
