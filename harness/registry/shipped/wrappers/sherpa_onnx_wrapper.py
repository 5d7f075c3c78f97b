"""sherpa-onnx's offline diarization on the CPU. This module runs in sherpa-onnx's environment."""

# mypy: disable-error-code="import-not-found"

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import onnx
import sherpa_onnx
import soundfile
from huggingface_hub import hf_hub_download

# The ONNX metadata from which sherpa-onnx reads each default model's front end.
DEFAULT_METADATA: dict[str, dict[str, object]] = {
    "segmentation_model": {
        "sample_rate": 16000,
        "window_size": 160000,
        "receptive_field_size": 991,
        "receptive_field_shift": 270,
        "num_speakers": 3,
        "powerset_max_classes": 2,
        "num_classes": 7,
    },
    "embedding_model": {
        "framework": "3d-speaker",
        "language": "Chinese-English",
        "sample_rate": 16000,
        "output_dim": 192,
        "normalize_samples": 1,
        "feature_normalize_type": "global-mean",
    },
}

type HubFile = dict[str, str]  # the fields of a `HubModel`

_pipeline: Any
_config: Any  # only its clustering can change after loading


def _download_model(parameter_name: str, hub_file: HubFile) -> Path:
    repository, file_name = hub_file["repository"], hub_file["file_name"]
    try:
        path = Path(hf_hub_download(repository, file_name, revision=hub_file["revision"]))
    except Exception as error:  # the client's exceptions have no common base class
        raise RuntimeError(
            f"cannot download {repository} ({type(error).__name__}): check the network, or "
            f"set the parameter {parameter_name} to a copy of its {file_name}"
        ) from None
    if hashlib.sha256(path.read_bytes()).hexdigest() != hub_file["sha256"]:
        raise RuntimeError(f"{path.resolve()} has an unexpected SHA-256 digest: delete it")
    return path


def _write_model(
    parameter_name: str, configured_path: str | None, hub_files: dict[str, HubFile], directory: str
) -> str:
    """Copy a model to `directory`, adding the default metadata if it describes no front end."""
    if configured_path:
        graph = onnx.load(Path(configured_path).expanduser())
    else:
        graph = onnx.load(_download_model(parameter_name, hub_files[parameter_name]))
    if not any(entry.key == "sample_rate" for entry in graph.metadata_props):
        metadata = {key: str(value) for key, value in DEFAULT_METADATA[parameter_name].items()}
        onnx.helper.set_model_props(graph, metadata)
    path = f"{directory}/{parameter_name}.onnx"
    onnx.save(graph, path)
    return path


def load_model(
    *,
    segmentation_model: str | None,
    embedding_model: str | None,
    window_shift: float,
    min_turn: float,
    min_pause: float,
    hub_files: dict[str, HubFile],
) -> None:
    """Load the pipeline. `hub_files` has the default of each model parameter."""
    global _pipeline, _config
    with tempfile.TemporaryDirectory() as directory:
        segmentation = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(
            _write_model("segmentation_model", segmentation_model, hub_files, directory),
            window_shift,
        )
        _config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
            sherpa_onnx.OfflineSpeakerSegmentationModelConfig(segmentation),
            sherpa_onnx.SpeakerEmbeddingExtractorConfig(
                _write_model("embedding_model", embedding_model, hub_files, directory)
            ),
            sherpa_onnx.FastClusteringConfig(),
            min_duration_on=min_turn,
            min_duration_off=min_pause,
        )
        _pipeline = sherpa_onnx.OfflineSpeakerDiarization(_config)


def diarize_file(
    audio_path: str, speech_regions: object, *, threshold: float, speakers: int | None
) -> list[tuple[float, float, int]]:
    """Diarize a WAV file. `SherpaOnnxParameters` describes the parameters."""
    _config.clustering = sherpa_onnx.FastClusteringConfig(speakers or -1, threshold)
    _pipeline.set_config(_config)
    samples, _ = soundfile.read(audio_path, dtype="float32")
    segments = _pipeline.process(samples).sort_by_start_time()
    return [(segment.start, segment.end, segment.speaker) for segment in segments]
