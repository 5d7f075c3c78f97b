"""pyannote.audio's diarization pipeline. This module runs in pyannote.audio's environment."""

# mypy: disable-error-code="import-not-found,import-untyped"

import os
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from huggingface_hub import snapshot_download
from pyannote.core import SlidingWindow, SlidingWindowFeature

REPOSITORY = "pyannote/speaker-diarization-community-1"
REVISION = "3533c8cf8e369892e6b79ff1bf80f7b0286a54ee"
FILE_PATTERNS = ["config.yaml", "segmentation/*", "embedding/*", "plda/*"]

_pipeline: Any


def _download_pipeline() -> Path:
    try:
        return Path(snapshot_download(REPOSITORY, revision=REVISION, allow_patterns=FILE_PATTERNS))
    except Exception as error:  # the client's exceptions have no common base class
        raise RuntimeError(
            f"cannot download {REPOSITORY} ({type(error).__name__}): accept its conditions at "
            f"https://hf.co/{REPOSITORY} and set HF_TOKEN, or set the parameter pipeline to a copy"
        ) from None


def _validate_pipeline_directory(directory: Path) -> None:
    """Reject a pipeline that loads a model from elsewhere, which no result key would cover."""
    import yaml

    if not (directory / "config.yaml").is_file():
        raise ValueError(f"pipeline must be a directory with a config.yaml, got {directory}")
    if Path.cwd().is_relative_to(directory):
        raise ValueError(f"pipeline={directory} contains the working directory: use another one")
    settings = yaml.safe_load((directory / "config.yaml").read_text())["pipeline"].get("params", {})
    if settings.get("clustering", "VBxClustering") != "VBxClustering":
        raise ValueError(f"{directory} must use VBxClustering, got {settings['clustering']}")
    for name in ("segmentation", "embedding", "plda"):
        location = str(settings.get(name))
        path = Path(location.replace("$model", str(directory)))
        if not (path.exists() and Path(os.path.abspath(path)).is_relative_to(directory)):  # noqa: PTH100
            raise ValueError(
                f"config.yaml has {name}: {location}, which is not in {directory}; "
                f"expected a subdirectory such as $model/{name}"
            )


def load_model(*, pipeline: str | None) -> None:
    """Load the pipeline in the directory `pipeline`, or else community-1 from the hub."""
    global _pipeline
    # By default, pyannote.audio reports each file's duration to its authors' server.
    os.environ |= {"PYANNOTE_METRICS_ENABLED": "false", "ORT_DISABLE_TELEMETRY": "1"}
    directory = Path(pipeline).expanduser().resolve() if pipeline else _download_pipeline()
    _validate_pipeline_directory(directory)
    from pyannote.audio import Pipeline

    _pipeline = Pipeline.from_pretrained(directory)
    if not _pipeline._segmentation.model.specifications.powerset:
        raise ValueError(f"{directory} must have a segmentation model with powerset output")
    _pipeline.training = True  # it then takes segmentations and embeddings from the file's entries


def extract_embeddings(audio_path: str, speech_regions: object, *, device: str) -> dict[str, Any]:
    """Find the local speakers in each window of a WAV file, and embed each of them."""
    from pyannote.audio.utils.reproducibility import fix_reproducibility

    _pipeline.to(torch.device(device))
    fix_reproducibility(_pipeline.device)  # as a call of the pipeline does
    # pyannote.audio's own decoder would need FFmpeg's libraries.
    samples, sample_rate = soundfile.read(audio_path, dtype="float32")
    file = {"uri": "audio", "waveform": torch.from_numpy(samples)[None], "sample_rate": sample_rate}
    segmentations = _pipeline.get_segmentations(file)
    embeddings = _pipeline.get_embeddings(
        file, segmentations, exclude_overlap=_pipeline.embedding_exclude_overlap
    )
    window = segmentations.sliding_window
    return {
        "segmentations": segmentations.data.astype(bool),
        "window": np.array([window.duration, window.step, window.start]),
        "embeddings": embeddings,
    }


def cluster_embeddings(
    arrays_path: str,
    speech_regions: object,
    *,
    threshold: float,
    acoustic_scale: float,
    speaker_regularization: float,
    speakers: int | None,
    min_pause: float,
) -> Any:
    """Return the `Annotation` for the arrays of `extract_embeddings`. See `PyannoteParameters`."""
    clustering = {"threshold": threshold, "Fa": acoustic_scale, "Fb": speaker_regularization}
    _pipeline.instantiate(
        {"segmentation": {"min_duration_off": min_pause}, "clustering": clustering}
    )
    with np.load(arrays_path) as arrays:
        segmentations = SlidingWindowFeature(
            arrays["segmentations"].astype(np.float32), SlidingWindow(*arrays["window"])
        )
        file = {
            "uri": "audio",
            "training_cache/segmentation": segmentations,
            "training_cache/embeddings": {"embeddings": arrays["embeddings"]},
        }
    return _pipeline.apply(file, num_speakers=speakers).speaker_diarization
