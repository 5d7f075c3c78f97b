"""Tests of sweeps, file diarization, import and export."""
