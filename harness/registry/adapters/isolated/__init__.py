"""The adapter for a function that runs in a Python environment of its own."""
