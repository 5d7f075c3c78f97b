"""An isolated function whose wrapper is shipped, and whose embeddings are a cached stage."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from harness.common.gpus import require_gpus
from harness.common.hashing import compute_digest
from harness.common.timing import METHOD_CLOCK
from harness.dependencies.entries import compute_entry_value, find_named_paths, make_path_key
from harness.dependencies.file_digests import hash_file
from harness.registry.adapters.base import write_excerpt_audio
from harness.registry.adapters.isolated.function import (
    IsolatedFunction,
    convert_reply_to_hypothesis,
)
from harness.registry.adapters.isolated.process import IsolatedProcess
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.source import StageArrays


@dataclass(frozen=True)
class ShippedSystem(IsolatedFunction):
    """A system whose module is in `wrapper_directory`.

    The module uses only its requirements, pinned models and the files that `model_parameters` name,
    so it is not traced. Each parameter is passed to one of its functions:

    1. `load_model(**model_parameters)`, which does not count in `speed`.
    2. `extract_embeddings(audio_path, speech_regions, **stage_parameters)`, if there is a stage.
       It returns a dict of arrays, which is cached.
    3. The function of `import_path` gets the other parameters. With a stage, it receives an NPZ
       file of those arrays in place of the audio.

    Attributes
    ----------
    wrapper_directory
        The directory of the module.
    model_parameters, stage_parameters
        Parameter names. `stage_parameters` is None if there is no stage. With `device="cuda"`
        among them, the stage reserves a GPU.
    get_model_constants
        Returns further keyword arguments of `load_model`.
    """

    wrapper_directory: Path = Path(__file__).parents[2] / "shipped" / "wrappers"
    model_parameters: tuple[str, ...] = ()
    stage_parameters: tuple[str, ...] | None = None
    get_model_constants: Callable[[], Mapping[str, object]] = dict

    @property
    def wrapper_path(self) -> Path:
        """The file of the module."""
        return self.wrapper_directory / f"{self.import_path.partition(':')[0]}.py"

    def compute_version(self) -> str:
        """Hash the resolved versions, the wrapper and the constants of its model."""
        return compute_digest(
            super().compute_version(), hash_file(self.wrapper_path), self.get_model_constants()
        )

    def _start_process(self, directory: Path) -> IsolatedProcess:
        return IsolatedProcess(
            self.environment, self.import_path, self.wrapper_directory, directory, is_traced=False
        )

    def _diarize_excerpt(
        self, process: IsolatedProcess, parameters: object, excerpt: Excerpt
    ) -> Hypothesis:
        values = dict(vars(parameters))
        with METHOD_CLOCK.pause():
            self._load_model(process, {name: values.pop(name) for name in self.model_parameters})
        if self.stage_parameters is None:
            write_audio = partial(write_excerpt_audio, excerpt)
            reply = self._call_on_file(process, ".wav", write_audio, excerpt, values)
        else:
            stage_values = {name: values.pop(name) for name in self.stage_parameters}
            arrays: Any = self._read_embeddings(process, stage_values, excerpt)
            reply = self._call_on_file(
                process, ".npz", partial(np.savez, **arrays), excerpt, values
            )
        return convert_reply_to_hypothesis(reply, excerpt)

    def _load_model(self, process: IsolatedProcess, values: dict[str, object]) -> None:
        """Load the model, unless the process has loaded it from the same values and content."""
        directory = self.directory.absolute()
        file_digests = [
            compute_entry_value(make_path_key(path, directory), directory)
            for path in find_named_paths(values.values(), directory)
        ]
        model_key = compute_digest(self.compute_version(), values, file_digests)
        if process.model_key != model_key:
            process.model_key = ""  # in case the call fails halfway
            parameters = {**values, **self.get_model_constants()}
            process.call_function(
                {"function_name": "load_model", "parameters": parameters}, self.time_limit
            )
            process.model_key = model_key

    def _read_embeddings(
        self, process: IsolatedProcess, values: dict[str, object], excerpt: Excerpt
    ) -> StageArrays:
        bounds = float(excerpt.start), float(excerpt.end)
        key = compute_digest(process.model_key, values, bounds, excerpt.speech)

        def compute_arrays() -> StageArrays:
            require_gpus(int(values.get("device") == "cuda"), key)
            with NamedTemporaryFile(suffix=".npz", dir=process.temporary_directory) as output_file:
                self._call_on_file(
                    process,
                    ".wav",
                    partial(write_excerpt_audio, excerpt),
                    excerpt,
                    values,
                    function_name="extract_embeddings",
                    output_path=output_file.name,
                )
                return dict(np.load(output_file))

        return excerpt.source.read_stage(key, compute_arrays)
