"""ONNX model files: a pinned file from the Hugging Face hub, or a copy that the user names."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from harness_engines.errors import EngineError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# In ONNX's protobuf encoding, the "location" entry of a tensor that is stored in another file: its
# key, and the length of its value as a varint. The value follows, and is a relative path.
_LOCATION_PATTERN = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")

type _Stamp = tuple[int, ...]  # changes whenever a file does


@dataclass(frozen=True)
class ModelFile:
    """An ONNX file, with a SHA-256 digest that also covers the weights it stores in other files."""

    path: Path
    sha256: str


@dataclass(frozen=True)
class HubModel:
    """A model file on the hub, pinned so that every machine downloads the same bytes.

    Attributes
    ----------
    repository, file_name
        The hub repository, and the file's path in it.
    revision
        The repository's commit hash.
    sha256
        The digest that the hub's file must have. A file in `path_variable` may have any digest.
    path_variable
        The environment variable that names a local file, or its directory, to use instead.
    """

    repository: str
    file_name: str
    revision: str
    sha256: str
    path_variable: str

    def find_path(self, *, use_variable: bool = True) -> Path:
        """Return the file in `path_variable`, or else the hub's, downloaded if needed.

        Parameters
        ----------
        use_variable
            False ignores `path_variable`, for when it selects this hub model by name.

        Raises
        ------
        EngineError
            If the `neural` extra is not installed, or the file is unavailable or corrupt.
        """
        if not (find_spec("onnxruntime") and find_spec("huggingface_hub")):
            raise EngineError(
                f"the model {self.repository} requires onnxruntime and huggingface_hub: "
                "pip install 'diarization-harness[neural]', on Python 3.14"
            )
        configured_path = os.environ.get(self.path_variable)
        if configured_path and use_variable:
            return self._find_local_file(configured_path)
        return _fetch_hub_file(self)

    def _find_local_file(self, configured_path: str) -> Path:
        location = Path(configured_path).expanduser()
        base_name = PurePosixPath(self.file_name).name
        for candidate in (location, location / self.file_name, location / base_name):
            if candidate.is_file():
                return candidate
        cause = f"contains no {base_name}" if location.exists() else "does not exist"
        raise EngineError(
            f"{self.path_variable} is {configured_path}, which {cause}: copy "
            f"{self.file_name} from {self.repository} there, "
            "or unset the variable to download the model"
        )


def identify_model(path: Path) -> ModelFile:
    """Hash a model and its external data. The files are read again only after they change."""
    resolved_path = path.resolve()
    names = _list_external_data(resolved_path, _get_stamp(path))
    # External data is beside a link's target, or, in the hub's cache, beside the link.
    is_beside_target = all((resolved_path.parent / name).is_file() for name in names)
    path = resolved_path if is_beside_target else path.absolute()
    paths = (path, *(path.parent / name for name in names))
    return ModelFile(path, _hash_files(paths, tuple(map(_get_stamp, paths))))


def create_onnx_session(model_path: Path, providers: Sequence[str] = ()) -> InferenceSession:
    """Load a model into a single-threaded session, with onnxruntime's telemetry disabled.

    `providers` names the execution providers that take precedence over the CPU.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # fatal only: errors are raised as exceptions anyway
    providers = [*providers, "CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model_path, options, providers=providers)


@cache
def _fetch_hub_file(model: HubModel) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        # For a commit hash, the client returns a cached file without any network access.
        path = Path(hf_hub_download(model.repository, model.file_name, revision=model.revision))
    except Exception as error:  # the client's exceptions have no common base class
        raise EngineError(
            f"cannot download {model.repository} ({type(error).__name__}): check the network, or "
            f"set {model.path_variable} to a copy of its {model.file_name}"
        ) from error
    digest = identify_model(path).sha256
    if digest != model.sha256:
        raise EngineError(
            f"{path} has the SHA-256 digest {digest}, expected {model.sha256}: "
            f"delete {path.resolve()} to download it again"
        )
    return path


def _get_stamp(path: Path) -> _Stamp:
    if not path.is_file():
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _list_external_data(model_path: Path, stamp: _Stamp) -> list[str]:
    """List the relative paths of a model's weight files, which PyTorch exports by default."""
    try:
        content = model_path.read_bytes()
    except OSError as error:
        raise EngineError(f"cannot read the model {model_path}: {error.strerror}") from None
    names = set()
    for match in _LOCATION_PATTERN.finditer(content):
        length = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(match[1]))
        names.add(os.fsdecode(content[match.end() : match.end() + length]))
    return sorted(names)


@cache
def _hash_files(paths: tuple[Path, ...], stamps: tuple[_Stamp, ...]) -> str:
    """Hash the concatenated content of the files that exist. Loading reports a missing one."""
    digest = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
