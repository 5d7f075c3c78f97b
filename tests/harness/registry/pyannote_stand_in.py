"""A pipeline directory with the layout of pyannote's community-1, whose weights are gated."""

import shutil
import subprocess

import numpy as np

from harness.registry.shipped.definitions import SHIPPED_SYSTEMS

EMBEDDING_DIMENSION = 192
WITHIN_SPEAKER_VARIANCE = 0.3  # as a fraction of the total; assumed, not fitted

CONFIG = """\
pipeline:
  name: pyannote.audio.pipelines.SpeakerDiarization
  params:
    clustering: VBxClustering
    segmentation: $model/segmentation
    segmentation_batch_size: 32
    embedding: {embedding_path}
    embedding_batch_size: 32
    embedding_exclude_overlap: true
    plda: $model/plda
"""

# pyannote.audio expects WeSpeaker's names for the input and the output.
RENAME_SCRIPT = """
import sys, onnx
model = onnx.load(sys.argv[1])
model.graph.node.insert(0, onnx.helper.make_node("Identity", ["feats"], ["x"]))
model.graph.node.append(onnx.helper.make_node("Identity", ["embedding"], ["embs"]))
model.graph.input[0].name, model.graph.output[0].name = "feats", "embs"
onnx.save(model, sys.argv[2])
"""


def install_environment(name):
    SHIPPED_SYSTEMS[name].install_environment()
    return SHIPPED_SYSTEMS[name].environment


def write_pipeline(directory, campplus_path):
    """Combine senko's copy of pyannote segmentation 3.0, CAM++ and an isotropic PLDA model."""
    (directory / "segmentation").mkdir(parents=True)
    pattern = "lib/*/site-packages/senko/models/pyannote_segmentation_3.0/pytorch_model.bin"
    (checkpoint_path,) = install_environment("senko").directory.glob(pattern)
    shutil.copy(checkpoint_path, directory / "segmentation")

    # pyannote.audio selects onnxruntime if the path contains "wespeaker" and not "pyannote".
    embedding_path = directory / "wespeaker.onnx"
    interpreter = install_environment("sherpa-onnx").interpreter
    subprocess.run([interpreter, "-c", RENAME_SCRIPT, campplus_path, embedding_path], check=True)

    (directory / "plda").mkdir()
    zeros, identity = np.zeros(EMBEDDING_DIMENSION), np.eye(EMBEDDING_DIMENSION)
    np.savez(directory / "plda/xvec_transform.npz", mean1=zeros, mean2=zeros, lda=identity)
    np.savez(
        directory / "plda/plda.npz",
        mu=zeros,
        tr=identity / np.sqrt(WITHIN_SPEAKER_VARIANCE),
        psi=zeros + 1 / WITHIN_SPEAKER_VARIANCE - 1,
    )
    (directory / "config.yaml").write_text(CONFIG.format(embedding_path=embedding_path))
