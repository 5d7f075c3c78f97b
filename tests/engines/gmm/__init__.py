"""Tests of GMM training and Viterbi decoding."""
