"""Tests of the code that runs on workers."""
