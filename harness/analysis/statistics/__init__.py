"""Estimates of metrics, confidence intervals and significance tests."""
