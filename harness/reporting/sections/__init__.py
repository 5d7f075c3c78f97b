"""Builders of the sections of a report."""
