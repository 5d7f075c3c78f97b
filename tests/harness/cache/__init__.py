"""Tests of the audio and feature cache."""
