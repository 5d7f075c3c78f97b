"""The `auto` method: speaker diarization without tunable parameters or a downloaded model.

`engine.cluster_frames` gives the outline of the algorithm.
"""
