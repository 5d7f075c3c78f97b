"""Running methods: sweeps, diarization of files, and the import and export of results."""
