"""Adapters that present a Python function or an external program as a `Method`."""
