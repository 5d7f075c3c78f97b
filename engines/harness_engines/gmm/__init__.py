"""Diagonal-covariance Gaussian mixture models (GMMs) and Viterbi decoding."""
