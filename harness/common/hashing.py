"""Content hashes of values and files, from which result and cache keys are built."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

_DIGEST_LENGTH = 24
_CANONICAL_ENCODER = msgspec.msgpack.Encoder(enc_hook=np.ndarray.tobytes, order="sorted")


def compute_digest(*values: object) -> str:
    """Hash built-in values, dataclasses and arrays to a hexadecimal key.

    Field names are part of the hash, so renaming a hashed field invalidates stored results.
    """
    return hashlib.sha256(_CANONICAL_ENCODER.encode(values)).hexdigest()[:_DIGEST_LENGTH]


def compute_file_digest(path: Path) -> str:
    """Compute the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_file_stamp(path: Path) -> str:
    """Compute a key that changes whenever a file may have changed, from its metadata alone."""
    stat = path.stat()
    return compute_digest(bytes(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
