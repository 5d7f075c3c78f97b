"""The sampler, whose proposals are tested through `tune_parameters`."""

import subprocess
import sys

# tqdm recognizes a notebook by these modules.
NOTEBOOK_SETUP = """
import sys, types
sys.modules["ipykernel.zmqshell"] = types.SimpleNamespace()
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=object)
sys.modules["ipywidgets"] = None
"""


def test_import_in_a_notebook_without_widgets_prints_no_warning():
    def capture_stderr(module_name):
        command = [sys.executable, "-c", f"{NOTEBOOK_SETUP}import {module_name}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "IProgress not found" in capture_stderr("tqdm.auto")
    assert capture_stderr("harness.tuning.sampler") == ""
