"""Errors, hashing, parameter values and table formats, which every other subpackage may use."""
