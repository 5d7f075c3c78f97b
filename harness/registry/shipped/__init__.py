"""Open diarization systems that `--method` can name, each in an isolated environment."""
