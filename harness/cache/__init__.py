"""The disk cache of decoded audio, extracted features and stages' arrays."""
