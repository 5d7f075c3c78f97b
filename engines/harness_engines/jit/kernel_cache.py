"""The `jit_kernel` decorator: numba compilation with a cache on the node's local disk.

numba's built-in cache is stored next to the sources, shares an index file between processes, and
does not detect edits to a kernel's callees. Here, each compiled signature is one file, named by
a hash of all inputs of the compilation. The file starts with a checksum of the remaining bytes,
so an entry that is partially written or damaged is recompiled and never executed.

This module uses numba's private API (`_cache`, `_reduce`, `_rebuild`).
"""

import getpass
import hashlib
import os
import pickle
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast, overload

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from harness_engines.jit.source_fingerprint import compute_source_fingerprint

NOTICE = "Compiling for this machine, which takes some seconds and is done once."
NOTICE_INTERVAL_SECONDS = 60  # kernels and workers that start within this time share one notice
CHECKSUM_BYTES = hashlib.sha256().digest_size
FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}  # not "ninf" or "nnan"


@overload
def jit_kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def jit_kernel[F: Callable[..., Any]](
    *, fastmath: bool = False, inline: bool = False
) -> Callable[[F], F]: ...
def jit_kernel[F: Callable[..., Any]](
    function: F | None = None, /, *, fastmath: bool = False, inline: bool = False
) -> F | Callable[[F], F]:
    """Compile a function on its first call, or load its machine code from the disk cache.

    The compiled function releases the GIL and does not check array bounds.

    Parameters
    ----------
    function : callable, optional
        The function to compile. Omit it to pass options: `@jit_kernel(inline=True)`.
    fastmath : bool
        Allow sums to be reordered and vectorized. Infinities keep their IEEE semantics.
    inline : bool
        Inline the function into the kernels that call it.

    Returns
    -------
    callable
        The numba dispatcher, or a decorator if `function` is omitted.
    """

    def create_dispatcher(function: F) -> F:
        dispatcher = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            fastmath=FASTMATH_FLAGS if fastmath else False,
            inline="always" if inline else "never",
        )
        dispatcher._cache = _DiskCache(function)
        return cast(F, dispatcher)

    return create_dispatcher if function is None else create_dispatcher(function)


class _DiskCache(NullCache):  # type: ignore[misc]
    """numba's cache interface for one function, with one file per signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function_name = f"{function.__module__}.{function.__qualname__}"
        # Hash at import time, because the files may be edited before the first call.
        self._source_fingerprint = compute_source_fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached compilation result, or None to make numba compile."""
        context.refresh()
        payload = None
        with suppress(OSError):
            payload = _read_entry(self._get_entry_path(signature, context))
        if payload is None:
            _print_compilation_notice()
            return None
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store a compilation result if possible."""
        if result.library.has_dynamic_globals:  # its addresses are valid only in this process
            return
        with suppress(OSError):  # a full disk only causes a later recompilation
            path = self._get_entry_path(signature, result.target_context)
            _write_entry(path, dumps(result._reduce()))

    def _get_entry_path(self, signature: Any, context: Any) -> Path:
        target_cpu = context.codegen().magic_tuple()
        toolchain = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        key = repr((self._source_fingerprint, signature, target_cpu, toolchain))
        key_digest = hashlib.sha256(key.encode()).hexdigest()[:24]
        return _ensure_cache_directory() / f"{self._function_name}-{key_digest}"


def _read_entry(path: Path) -> bytes | None:
    """Return the payload of a cache entry, or None if it does not match its checksum."""
    content = path.read_bytes()
    checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _write_entry(path: Path, payload: bytes) -> None:
    """Write a cache entry. The checksum detects interrupted and concurrent writes."""
    path.touch(mode=0o600)  # not writable by other users, whatever the umask
    path.write_bytes(hashlib.sha256(payload).digest() + payload)


def _ensure_cache_directory() -> Path:
    """Create and return the cache directory.

    Its contents are executed, so raise `PermissionError` if another user can write to it.
    """
    user = os.getuid() if os.name == "posix" else getpass.getuser()
    directory = Path(numba.config.CACHE_DIR or tempfile.gettempdir(), f"harness-kernels-{user}")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix":
        status = directory.lstat()
        if status.st_uid != user or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"kernel cache directory {directory} is writable by other users")
    return directory


@cache
def _print_compilation_notice() -> None:
    """Print `NOTICE` once per process, unless another process printed it recently."""
    with suppress(OSError):
        marker = _ensure_cache_directory() / "announced"
        if marker.exists() and time.time() - marker.stat().st_mtime < NOTICE_INTERVAL_SECONDS:
            return
        marker.touch()
    print(NOTICE, file=sys.stderr, flush=True)
