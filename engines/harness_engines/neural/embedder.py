"""The speaker embedding network: finding its file, and running it on windows of audio."""

import os
from dataclasses import dataclass, replace
from functools import cache
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from harness_engines.arrays import Floats, Indices
from harness_engines.errors import EngineError
from harness_engines.model_files import HubModel, ModelFile, create_onnx_session, identify_model
from harness_engines.neural.filter_bank import BAND_COUNT, FrontEnd
from harness_engines.source import Signal

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

MODEL_VARIABLE = "HARNESS_EMBEDDING_MODEL"
DEFAULT_MODEL = "campplus"
HUB_MODELS = {
    "campplus": HubModel(
        repository="csukuangfj/speaker-embedding-models",
        file_name="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
        path_variable=MODEL_VARIABLE,
    ),
    "wespeaker-resnet34": HubModel(
        repository="Wespeaker/wespeaker-voxceleb-resnet34-LM",
        file_name="voxceleb_resnet34_LM.onnx",
        revision="f0c48c298fd835726c27956a5d617bad7115627e",
        sha256="7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068",
        path_variable=MODEL_VARIABLE,
    ),
}
FRONT_ENDS = {"3d-speaker": FrontEnd("povey", 1.0), "wespeaker": FrontEnd("hamming", 32768.0)}
FRAMEWORK_BY_INPUT_NAME = {"x": "3d-speaker", "feats": "wespeaker"}  # without metadata
MAX_BATCH_FRAMES = 800  # larger batches no longer fit the CPU cache
PROBE_FRAMES = 50
CUDA_PROVIDER = "CUDAExecutionProvider"


@dataclass(frozen=True, eq=False)
class Embedder:
    """A network loaded on the CPU, with its front end and its file."""

    cpu_session: InferenceSession
    front_end: FrontEnd
    model: ModelFile

    def apply_gain(self, gain: float) -> Self:
        """Return an embedder that multiplies the samples by `gain`."""
        sample_scale = gain * self.front_end.sample_scale
        return replace(self, front_end=replace(self.front_end, sample_scale=sample_scale))

    def embed_windows(self, signal: Signal, frame_bounds: Indices) -> Floats:
        """Compute one embedding per window.

        Parameters
        ----------
        signal : Signal
            The audio.
        frame_bounds : ndarray of shape (n_windows, 2)
            Start and stop frame of each of one or more windows. Windows of equal length are
            batched.

        Returns
        -------
        ndarray of shape (n_windows, n_dimensions)
            Embeddings, not normalized.
        """
        # Only embedding opens a GPU: the client and all workers load the model to validate it.
        session = _load_cuda_session(self.model) or self.cpu_session
        lengths = frame_bounds[:, 1] - frame_bounds[:, 0]
        embeddings: dict[int, Floats] = {}
        for length in np.unique(lengths).tolist():
            indices = np.flatnonzero(lengths == length).tolist()
            for batch in batched(indices, max(MAX_BATCH_FRAMES // length, 1), strict=False):
                features = np.stack(
                    [self.front_end.extract(signal, *frame_bounds[i].tolist()) for i in batch]
                )
                features -= features.mean(axis=1, keepdims=True)
                embeddings.update(zip(batch, _run_network(session, features), strict=True))
        return np.stack([embeddings[index] for index in range(len(lengths))])


def load_embedder() -> Embedder:
    """Load the network that `HARNESS_EMBEDDING_MODEL` names: a file or a key of `HUB_MODELS`.

    Raises
    ------
    EngineError
        If the `neural` extra is not installed, or the model is unavailable or not an embedder.
    """
    name = os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL
    if name in HUB_MODELS:
        path = HUB_MODELS[name].find_path(use_variable=False)
    else:
        path = HUB_MODELS[DEFAULT_MODEL].find_path()
    return _load_model(identify_model(path))


@cache
def _load_model(model: ModelFile) -> Embedder:
    """Load and validate a model."""
    path = model.path
    message = (
        f"{path} is not a speaker embedding model: {MODEL_VARIABLE} must name an ONNX network "
        f"from (batch, frames, {BAND_COUNT}) filter banks to (batch, dimensions) embeddings"
    )
    try:
        session = create_onnx_session(path)
        output = _run_network(session, np.zeros((2, PROBE_FRAMES, BAND_COUNT), np.float32))
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise EngineError(message) from error
    if output.ndim != 2 or len(output) != 2:
        raise EngineError(message)
    return Embedder(session, _identify_front_end(session, path), model)


@cache
def _load_cuda_session(model: ModelFile) -> InferenceSession | None:
    """Load a model on the GPU, or return None if onnxruntime has no CUDA."""
    import onnxruntime

    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        return None
    return create_onnx_session(model.path, [CUDA_PROVIDER])


def _identify_front_end(session: InferenceSession, path: Path) -> FrontEnd:
    """Read the front end from sherpa-onnx's metadata, or else from the exporter's input name."""
    metadata = session.get_modelmeta().custom_metadata_map
    input_name = session.get_inputs()[0].name
    framework = metadata.get("framework") or FRAMEWORK_BY_INPUT_NAME.get(input_name)
    if framework not in FRONT_ENDS:
        raise EngineError(
            f"{path} has an unknown front end (framework={framework!r}, input {input_name!r}): "
            "use a model exported by 3D-Speaker or WeSpeaker"
        )
    front_end = FRONT_ENDS[framework]
    if "normalize_samples" in metadata:
        is_normalized = metadata["normalize_samples"] == "1"
        front_end = replace(front_end, sample_scale=1.0 if is_normalized else 32768.0)
    return front_end


def _run_network(session: InferenceSession, features: Floats) -> Floats:
    embeddings: Floats = session.run(None, {session.get_inputs()[0].name: features})[0]
    return embeddings
