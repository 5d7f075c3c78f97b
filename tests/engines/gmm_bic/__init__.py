"""Tests of the GMM/BIC engine."""
