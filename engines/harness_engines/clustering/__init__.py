"""Clustering utilities that several engines use."""
