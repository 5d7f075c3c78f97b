"""The shipped systems. Running them downloads several GB, so that test is opt-in."""

import ast
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import harness
from harness.common.errors import HarnessError
from harness.registry.adapters.isolated.function import DEFAULT_PYTHON_VERSION
from harness.registry.adapters.isolated.shipped_system import ShippedSystem
from harness.registry.shipped.definitions import SHIPPED_SYSTEMS
from harness.store.schema import DONE
from harness_datasets import load_dataset
from tests.harness.registry.pyannote_stand_in import write_pipeline

TOY_WRAPPER_SOURCE = f"""
import pathlib, sys, time
sys.path.append({str(Path(np.__file__).parents[1])!r})
import numpy as np


def record_call(name, cpu_seconds):
    with open("calls.log", "a") as log:
        print(name, file=log)
    start_time = time.process_time()
    while time.process_time() - start_time < cpu_seconds:
        pass


def load_model(model):
    global factor
    record_call("load_model", 0.5)
    factor = int(pathlib.Path(model).read_text())


def extract_embeddings(audio_path, speech_regions, device):
    record_call("extract_embeddings", 0.1)
    return {{"indices": np.arange(len(speech_regions)) * factor}}


def cluster_embeddings(arrays_path, speech_regions, modulus):
    labels = np.load(arrays_path)["indices"] % modulus
    return [(*region, label) for region, label in zip(speech_regions, labels)]
"""


def list_keyword_arguments(system, function_name):
    tree = ast.parse(system.wrapper_path.read_text())
    (function,) = (node for node in tree.body if getattr(node, "name", None) == function_name)
    return {argument.arg for argument in function.args.kwonlyargs}


def run_toy_sweep(**parameters):
    return harness.sweep(
        "corpus", durations="full", method="toy", parameters=parameters, workers=1, progress=False
    )


@pytest.fixture
def toy_system(tmp_path, monkeypatch):
    """A two-stage system named `toy`, and two recordings with two speakers each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    Path("corpus").mkdir()
    for seed, name in enumerate("ab"):
        samples = np.random.default_rng(seed).uniform(-0.1, 0.1, 8 * 16000)
        soundfile.write(f"corpus/{name}.wav", samples, 16000)
        lines = [f"SPEAKER {name} 1 {4 * i} 3 <NA> <NA> s{i} <NA> <NA>\n" for i in range(2)]
        Path(f"corpus/{name}.rttm").write_text("".join(lines))
    Path("toy_wrapper.py").write_text(TOY_WRAPPER_SOURCE)
    Path("factor.txt").write_text("1")
    system = ShippedSystem(
        "toy_wrapper:cluster_embeddings",
        requirements=(),
        python_version=DEFAULT_PYTHON_VERSION,
        parameters=(("model", "factor.txt"), ("device", "cpu"), ("modulus", 2)),
        wrapper_directory=tmp_path,
        model_parameters=("model",),
        stage_parameters=("device",),
    )
    monkeypatch.setitem(SHIPPED_SYSTEMS, "toy", system)


@pytest.mark.parametrize("name", SHIPPED_SYSTEMS)
def test_each_parameter_reaches_one_function_of_the_wrapper(name):
    system = SHIPPED_SYSTEMS[name]
    other_names = harness.methods()[name].parameters.keys() - system.model_parameters
    model_names = {*system.model_parameters, *system.get_model_constants()}
    assert list_keyword_arguments(system, "load_model") == model_names
    if system.stage_parameters is not None:
        assert list_keyword_arguments(system, "extract_embeddings") == set(system.stage_parameters)
        other_names -= set(system.stage_parameters)
    assert list_keyword_arguments(system, system.import_path.partition(":")[2]) == other_names


def test_embeddings_are_reused_until_the_model_file_changes(toy_system):
    results = run_toy_sweep(modulus=[1, 2])
    is_correct = (results["confusion"] == 0).all(["segment", "protocol"])
    assert is_correct.values.tolist() == [False, True]
    assert Path("calls.log").read_text().split() == ["load_model", *["extract_embeddings"] * 2]
    # Each result counts the time of the stage, and none counts that of `load_model`.
    assert ((results["cpu"] >= 0.1) & (results["cpu"] < 0.5)).all()

    run_toy_sweep(modulus=3)
    assert Path("calls.log").read_text().count("extract_embeddings") == 2

    Path("factor.txt").write_text("2")
    results = run_toy_sweep(modulus=2)
    assert Path("calls.log").read_text().count("extract_embeddings") == 4
    assert (results["confusion"] > 0).all()


def test_cuda_device_requires_a_gpu(toy_system, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(HarnessError, match="gpus=1, but this machine has 0"):
        run_toy_sweep(device="cuda")


@pytest.mark.skipif("HARNESS_TEST_SHIPPED" not in os.environ, reason="set HARNESS_TEST_SHIPPED")
@pytest.mark.parametrize("name", SHIPPED_SYSTEMS)
def test_system_separates_the_speakers_of_a_call(name, test_data, tmp_path, tmp_path_factory):
    for path in (test_data / "corpora/calls-dev").glob("hv_3959c5743b8e4b74.*"):
        (tmp_path / path.name).symlink_to(path)
    campplus_path = test_data / "models/campplus-test-copy.onnx"
    parameters = {}
    if name == "sherpa-onnx":
        parameters["embedding_model"] = str(campplus_path)
    elif name == "pyannote":
        pipeline_directory = tmp_path_factory.mktemp("pipeline")
        write_pipeline(pipeline_directory, campplus_path)
        parameters["pipeline"] = str(pipeline_directory)
    results = harness.sweep(
        load_dataset(tmp_path),
        durations="full",
        method=[name, "single-speaker"],
        parameters=parameters,
        out=tmp_path / "run",
        workers=1,
    )
    assert (results["status"] == DONE).all()
    confusion = results["confusion"].sel(protocol="forgiving").sum("segment")
    assert confusion[0] < confusion[1]
