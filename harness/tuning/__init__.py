"""Adaptive search over the parameters of a method: `harness tune`."""
