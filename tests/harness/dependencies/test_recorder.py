"""Recordings list a function's inputs, however it reads them, and none of its outputs."""

import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from joblib.externals.loky import get_reusable_executor

from harness.dependencies.entries import CHANGED, find_changed_entries
from harness.dependencies.fingerprint import compute_fingerprint
from harness.dependencies.recorder import record_dependencies, report_dependencies, start_tracing

VARIABLE_KEY = "variable:MY_THRESHOLD"
HEADER = """
import functools, glob, importlib, logging, os, subprocess, tempfile
from pathlib import Path
import soundfile
NAME = "wei" + str("ghts")
"""


def load_module(project, source):
    start_tracing()
    project.write("mine.py", HEADER + source)
    return project.import_module("mine")


def record_call(function, **options):
    with record_dependencies(compute_fingerprint(function), **options) as recording:
        function()
    return recording.entries


@pytest.mark.parametrize(
    "source",
    [
        "def run(): Path(NAME).read_text()",
        "VALUE = len(Path(NAME).read_text())\ndef run(): return VALUE",
        "@functools.cache\ndef load(): return Path(NAME).read_text()\ndef run(): load()",
        "load = functools.cache(Path.read_text)\ndef run(): load(Path(NAME))",
        "value = None\ndef run():\n  global value\n  value = value or Path(NAME).read_text()",
        "memo = {}\ndef run(): memo or memo.update(value=Path(NAME).read_text())",
    ],
)
def test_file_counts_even_if_it_was_read_earlier(project, source):
    project.write("weights", 1)
    function = load_module(project, source).run
    function()
    entries = record_call(function)
    assert find_changed_entries(entries) == []
    project.write("weights", 2)
    assert find_changed_entries(entries) == ["file:weights"]


def test_other_function_does_not_inherit_a_read(project):
    project.write("a", 1)
    project.write("b", 1)
    source = "def read(name): return Path(name).read_text()\n"
    module = load_module(project, source + "def first(): read('a')\ndef second(): read('b')")
    record_call(module.first)
    assert [key for key in record_call(module.second) if key.startswith("file")] == ["file:b"]


@pytest.mark.parametrize(
    "call",
    [
        "soundfile.read(NAME + '.wav')",
        "soundfile.SoundFile(mode='r', file='weights.wav').close()",
        "soundfile.SoundFile(mode='r', file=Path.cwd() / (NAME + '.wav')).close()",
    ],
)
def test_file_that_native_code_reads_counts(project, call):
    soundfile.write("weights.wav", np.zeros(8), 8000)
    entries = record_call(load_module(project, f"def run(): {call}").run)
    soundfile.write("weights.wav", np.ones(8), 8000)
    assert find_changed_entries(entries) == ["file:weights.wav"]


@pytest.mark.parametrize(
    ("call", "expected_key"),
    [
        ("Path('models/new').exists()", "exists:models/new"),
        ("glob.glob('models/*')", "listing:models"),
        ("os.environ.get('MY_THRESHOLD')", VARIABLE_KEY),
        (
            "str(os.environ.pop('MY_THRESHOLD', '0'))",
            VARIABLE_KEY,
        ),
        ("os.path.expandvars('$MY_THRESHOLD/model')", VARIABLE_KEY),
        ("os.getenvb(b'MY_THRESHOLD')", VARIABLE_KEY),
        ("importlib.import_module('plug' + str('in'))", "file:plugin.py"),
    ],
)
def test_indirect_input_counts(project, monkeypatch, call, expected_key):
    project.write("models/old", "")
    project.write("plugin.py", "")
    function = load_module(project, f"import plugin\ndef run(): {call}").run
    entries = record_call(function)
    assert find_changed_entries(entries) == []
    project.write("models/new", "")
    project.write("plugin.py", "EDITED = True")
    monkeypatch.setenv("MY_THRESHOLD", "1")
    assert find_changed_entries(entries) == [expected_key]


@pytest.mark.parametrize(("prefix", "is_input"), [("", False), ("return ", True)])
def test_default_variable_counts_only_if_its_value_is_used(project, monkeypatch, prefix, is_input):
    monkeypatch.setenv("MY_THRESHOLD", "1")
    source = f"def run(): {prefix}os.environ.setdefault('MY_THRESHOLD', '0')"
    assert (VARIABLE_KEY in record_call(load_module(project, source).run)) == is_input


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs /dev/shm")
def test_file_in_shared_memory_counts(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        path = Path(directory, "weights")
        path.write_text("1")
        source = f"def run(): Path({directory!r}, NAME).read_text()"
        entries = record_call(load_module(project, source).run)
        path.write_text("2")
        assert find_changed_entries(entries) == [f"file:{path}"]


def test_locating_a_file_does_not_depend_on_the_entire_module(project):
    project.write("weights", 1)
    function = load_module(project, "def run(): (Path(__file__).parent / NAME).read_text()").run
    assert [key for key in record_call(function) if key.startswith("file")] == ["file:weights"]


def test_outputs_are_not_dependencies(project):
    source = """
def run():
    with open("progress.txt", "a") as file:
        file.write("called")
    with tempfile.TemporaryDirectory() as directory:
        soundfile.write(directory + "/clip.wav", [0.0], 8000)
        soundfile.read(directory + "/clip.wav")
"""
    project.write("progress.txt", "")
    entries = record_call(load_module(project, source).run)
    project.write("progress.txt", "edited")
    assert find_changed_entries(entries) == []
    assert not any("clip" in key for key in entries)


def test_downloaded_file_is_a_dependency(project):
    source = "def run():\n  Path(NAME).exists() or Path(NAME).write_text('1')\n  open(NAME).close()"
    entries = record_call(load_module(project, source).run)
    assert find_changed_entries(entries) == []
    project.write("weights", 2)
    assert find_changed_entries(entries) == ["file:weights"]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("subprocess.run(['true'])", "it runs true"),
        ("Path(NAME).write_text(Path(NAME).read_text())", "it reads and then modifies weights"),
    ],
)
def test_untraceable_dependency_is_never_valid(project, call, reason):
    project.write("weights", 1)
    entries = record_call(load_module(project, f"def run(): {call}").run)
    assert find_changed_entries(entries) == [f"untraceable:{reason}"]


def test_edit_during_a_recording_is_detected(project):
    project.write("weights", 1)
    function = load_module(project, "def run(): Path(NAME).read_text()").run
    with (
        subprocess.Popen(
            ["sh", "-c", "cat > weights.new; mv weights.new weights"], stdin=subprocess.PIPE
        ) as editor,
        record_dependencies(compute_fingerprint(function)) as recording,
    ):
        function()
        editor.communicate(b"2")
    assert recording.entries["file:weights"] == CHANGED


def test_reported_entries_count_for_enclosing_recordings(project):
    function = load_module(project, "def run(): pass").run
    with record_dependencies(compute_fingerprint(function)) as recording:
        report_dependencies({"file:weights": "digest"})
    assert recording.entries["file:weights"] == "digest"


@pytest.fixture
def library(project, monkeypatch):
    source = """
        import os, soundfile
        def load_default(): soundfile.read(os.path.join("models", "default.wav"))
        def load_named(rate, name): soundfile.read(name)
        def load_link(name): open(os.path.realpath(name + "st")).close()
    """
    monkeypatch.syspath_prepend(project.write("site-packages/loader.py", source).parent)


@pytest.mark.parametrize("call", ["load_default()", "load_named(8000, f'models/{name}.wav')"])
def test_file_that_only_a_library_names_counts(project, library, call):
    path = project.write("models/default.wav", "")
    soundfile.write(path, np.zeros(8), 8000)
    module = load_module(project, f"import loader\ndef run(name='default'): loader.{call}")
    entries = record_call(module.run)
    soundfile.write(path, np.ones(8), 8000)
    assert find_changed_entries(entries) == ["file:models/default.wav"]


def test_link_that_only_a_library_resolves_counts(project, library):
    link_path = project.directory / "latest"
    link_path.symlink_to(project.write("epoch1", 1))
    entries = record_call(
        load_module(project, "import loader\ndef run(): loader.load_link('late')").run
    )
    assert find_changed_entries(entries) == []
    link_path.unlink()
    link_path.symlink_to(project.write("epoch2", 2))
    assert find_changed_entries(entries) == ["exists:latest"]


def test_external_data_of_an_onnx_model_counts(project):
    project.write("model.onnx", "graph")
    project.write("model.onnx.data", 1)
    entries = record_call(load_module(project, "def run(): Path.cwd() / 'model.onnx'").run)
    project.write("model.onnx.data", 2)
    assert find_changed_entries(entries) == ["file:model.onnx.data"]


def test_connection_is_untraceable_unless_it_sends_logs(project):
    source = """
import logging.handlers, socket
def query(): socket.create_connection(ADDRESS).close()
def log():
    handler = logging.handlers.SocketHandler(*ADDRESS)
    handler.emit(logging.makeLogRecord({}))
    handler.close()
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        module = load_module(project, f"ADDRESS = {server.getsockname()}{source}")
        assert find_changed_entries(record_call(module.log)) == []
        changed_keys = find_changed_entries(record_call(module.query))
    assert changed_keys == ["untraceable:it uses a network service"]


@pytest.mark.parametrize(
    ("options", "expected_keys"),
    [("1", []), ("2, prefer='threads'", []), ("2", ["untraceable:it runs a subprocess"])],
)
def test_joblib_processes_are_untraceable(project, options, expected_keys):
    source = f"import joblib\ndef run(): joblib.Parallel({options})([joblib.delayed(abs)(1)])"
    function = load_module(project, source).run
    function()  # the recorded call reuses these processes
    entries = record_call(function)
    get_reusable_executor().shutdown()
    assert find_changed_entries(entries) == expected_keys


def test_model_of_an_engine_counts(project, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("HARNESS_SEGMENTATION_MODEL", str(project.write("first.onnx", 1)))
    source = """
from harness_engines.speech.neural import SEGMENTATION_MODEL
def run(): SEGMENTATION_MODEL.find_path()
"""
    entries = record_call(load_module(project, source).run)
    project.write("first.onnx", 2)
    monkeypatch.setenv("HARNESS_SEGMENTATION_MODEL", "second.onnx")
    expected_keys = {"variable:HARNESS_SEGMENTATION_MODEL", "file:first.onnx"}
    assert set(find_changed_entries(entries)) == expected_keys
