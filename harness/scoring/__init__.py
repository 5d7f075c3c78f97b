"""Scoring of diarization hypotheses: DER, JER, purity and coverage."""
