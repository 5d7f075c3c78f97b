"""Tests of the speech detectors."""
