"""The requirements and parameters of the shipped systems. Their code is in `wrappers/`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from msgspec import Meta

from harness.registry.adapters.isolated.shipped_system import ShippedSystem

type SpeakerCount = Annotated[
    Annotated[int, Meta(ge=1)] | None,
    Meta(description="The number of speakers, or none to estimate it"),
]


@dataclass(frozen=True)
class SenkoParameters:
    """The parameters of senko, with its own defaults."""

    merge_cosine: Annotated[
        float, Meta(gt=0, le=1, description="Cosine similarity from which clusters merge (mer_cos)")
    ] = 0.875
    neighbor_fraction: Annotated[
        float,
        Meta(gt=0, le=1, description="Fraction of each row that spectral clustering keeps (pval)"),
    ] = 0.012
    max_speakers: Annotated[
        int, Meta(ge=1, description="Upper bound on the spectral estimate of the speaker count")
    ] = 15
    accurate: Annotated[
        bool, Meta(description="Embed 1.45 s every 0.48 s, instead of 1.5 s every 0.6 s")
    ] = False


@dataclass(frozen=True)
class SherpaOnnxParameters:
    """The parameters of sherpa-onnx's offline diarization, with its own defaults."""

    threshold: Annotated[
        float, Meta(gt=0, le=2, description="Cosine distance up to which clusters merge")
    ] = 0.5
    speakers: SpeakerCount = None
    window_shift: Annotated[
        float, Meta(gt=0, le=1, description="Step between 10 s windows, as a fraction of one")
    ] = 0.1
    min_turn: Annotated[float, Meta(ge=0, description="Shorter turns are dropped, in seconds")] = (
        0.3
    )
    min_pause: Annotated[
        float, Meta(ge=0, description="Shorter pauses are bridged, in seconds")
    ] = 0.5
    segmentation_model: Annotated[
        str | None, Meta(description="An ONNX file, or none to download pyannote segmentation 3.0")
    ] = None
    embedding_model: Annotated[
        str | None, Meta(description="An ONNX file, or none to download CAM++")
    ] = None


@dataclass(frozen=True)
class PyannoteParameters:
    """The parameters of pyannote.audio's pipeline, with the defaults of community-1."""

    threshold: Annotated[
        float,
        Meta(gt=0, le=2, description="Distance up to which the initial clusters of VBx merge"),
    ] = 0.6
    acoustic_scale: Annotated[
        float, Meta(gt=0, description="Weight of the embeddings' likelihood in VBx (Fa)")
    ] = 0.07
    speaker_regularization: Annotated[
        float, Meta(gt=0, description="Higher values give fewer speakers in VBx (Fb)")
    ] = 0.8
    speakers: SpeakerCount = None
    min_pause: Annotated[
        float, Meta(ge=0, description="Shorter pauses are bridged, in seconds")
    ] = 0.0
    pipeline: Annotated[
        str | None, Meta(description="A pipeline's directory, or none to download community-1")
    ] = None
    device: Annotated[
        Literal["cpu", "cuda"], Meta(description="Where the networks run; cuda reserves a GPU")
    ] = "cpu"


def _get_sherpa_onnx_hub_files() -> dict[str, object]:
    """Return the pins of the hub files, which the built-in engines use too."""
    from harness_engines.neural.embedder import HUB_MODELS
    from harness_engines.speech.neural import SEGMENTATION_MODEL

    models = {"segmentation_model": SEGMENTATION_MODEL, "embedding_model": HUB_MODELS["campplus"]}
    return {"hub_files": {name: asdict(model) for name, model in models.items()}}


SHIPPED_SYSTEMS = {
    "pyannote": ShippedSystem(
        "pyannote_wrapper:cluster_embeddings",
        # The wrapper fills the pipeline's training cache, so its version is exact.
        requirements=("pyannote.audio==4.2.0", "onnxruntime>=1.32", "soundfile>=0.14"),
        python_version="3.14",  # the latest for onnxruntime, which runs ONNX embedding models
        parameters=PyannoteParameters,
        summary="pyannote.audio 4.2.0: the community-1 pipeline, in its own environment.",
        detects_speech=True,
        model_parameters=("pipeline",),
        stage_parameters=("device",),
    ),
    "senko": ShippedSystem(
        "senko_wrapper:cluster_embeddings",
        # The wrapper calls private methods, so senko's version is exact.
        requirements=("senko==0.2.2", "kaldi-native-fbank>=1.24"),
        python_version="3.13",  # the latest that senko supports
        parameters=SenkoParameters,
        summary="senko 0.2.2: CAM++ embeddings and spectral clustering, in its own environment.",
        stage_parameters=("accurate",),
    ),
    "sherpa-onnx": ShippedSystem(
        "sherpa_onnx_wrapper:diarize_file",
        requirements=(
            "sherpa-onnx==2.0.4",
            "huggingface-hub>=2.9",
            "onnx>=1.24",
            "soundfile>=0.14",
        ),
        python_version="3.14",
        parameters=SherpaOnnxParameters,
        summary="sherpa-onnx 2.0.4: pyannote segmentation and CAM++, in its own environment.",
        detects_speech=True,
        model_parameters=(
            "segmentation_model",
            "embedding_model",
            "window_shift",
            "min_turn",
            "min_pause",
        ),
        get_model_constants=_get_sherpa_onnx_hub_files,
    ),
}
