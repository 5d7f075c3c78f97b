"""Audio input: header validation, decoding, resampling and beamforming."""
