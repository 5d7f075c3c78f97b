"""Tests that the documentation matches the product."""
