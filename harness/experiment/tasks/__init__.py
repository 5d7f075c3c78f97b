"""The functions that run on workers, and their arguments."""
