"""Tracking of the code, files and libraries that a method uses."""
