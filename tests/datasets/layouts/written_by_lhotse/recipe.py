"""Generate the manifests in this directory with lhotse 1.33.

Run it with lhotse installed, in a directory whose audio/ was written by
`tests.datasets.corpus.write_meetings`.
"""

from pathlib import Path

from lhotse import AudioSource, Recording, RecordingSet, SupervisionSet
from lhotse.kaldi import export_to_kaldi

# lhotse needs sph2pipe to read a SPHERE header, so this recording is constructed explicitly.
sphere_source = AudioSource("file", [0], "audio/third.sph")
sphere_recording = Recording("third", [sphere_source], 16_000, 512_000, 32.0)
other_recordings = map(Recording.from_file, ["audio/first.wav", "audio/second.flac"])
recordings = RecordingSet.from_recordings([*other_recordings, sphere_recording])
supervisions = SupervisionSet.from_rttm(sorted(Path("audio").glob("*.rttm")))
for supervision in supervisions:
    supervision.channel = 0
    supervision.text = ""
Path("lhotse").mkdir()
recordings.to_file("lhotse/recordings.jsonl.gz")
supervisions.to_file("lhotse/supervisions.jsonl")
export_to_kaldi(recordings, supervisions, "kaldi")
