"""Observation of the files, modules and environment variables that Python code accesses.

External programs load this package into their own interpreter (see child_trace.py). It must
therefore run on Python 3.8, and import only the standard library and, relatively, its own modules.
"""
