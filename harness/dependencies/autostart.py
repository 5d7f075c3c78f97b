"""Importing this module starts the tracer. Workers preload it before any of the user's modules."""

from harness.dependencies.recorder import start_tracing

start_tracing()
