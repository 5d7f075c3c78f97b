"""The program that runs in an isolated environment, and calls one function for each request.

It must run on Python 3.8 with only the standard library. Its arguments are the file descriptor of
a socket, the directory of the function's module, and `module:function`. Each message is one line
of JSON. The first reply reports the import, and every other one answers a request.

A request has `parameters`, and these optional keys:

input_path, speech_regions
    The positional arguments. Without them, the function's result is discarded.
function_name
    Another function of the same module to call.
output_path
    The NPZ file for a function that returns a dict of NumPy arrays instead of turns.
"""

from __future__ import annotations

import json
import os
import resource
import socket
import sys
import time
import traceback
from functools import reduce
from importlib import import_module
from typing import Any


def _read_cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _describe_error(error: BaseException) -> dict[str, object]:
    print(*traceback.format_tb(error.__traceback__, limit=-1), file=sys.stderr)
    return {"error": f"{type(error).__name__}: {error}"}


def _call_function(function: Any, request: dict[str, Any]) -> dict[str, object]:
    if "input_path" not in request:
        function(**request["parameters"])
        return {}
    speech_regions = [tuple(region) for region in request["speech_regions"]]
    start_cpu_seconds = _read_cpu_seconds()
    result = function(request["input_path"], speech_regions, **request["parameters"])
    if "output_path" in request:
        import_module("numpy").savez(request["output_path"], **result)
        return {"cpu_seconds": _read_cpu_seconds() - start_cpu_seconds}
    if hasattr(result, "itertracks"):  # a pyannote.core.Annotation
        tracks = result.itertracks(yield_label=True)
        result = [(segment.start, segment.end, label) for segment, _, label in tracks]
    elif hasattr(result, "__next__"):
        result = list(result)  # An error inside a generator must not look like a bad result.
    cpu_seconds = _read_cpu_seconds() - start_cpu_seconds
    try:
        turns = [(float(start), float(end), str(label)) for start, end, label in result]
    except (TypeError, ValueError):  # fmt: skip
        return {"error": f"the function returned {result!r:.80}, not (start, end, speaker) triples"}
    return {"turns": turns, "cpu_seconds": cpu_seconds}


def _serve_requests(socket_fd: int, module_directory: str, import_path: str) -> None:
    os.set_inheritable(socket_fd, False)
    stream = socket.socket(fileno=socket_fd).makefile("rw", encoding="ascii")
    sys.path[:] = [module_directory, *filter(None, sys.path)]
    del sys.argv[1:]
    module_name, _, attribute_path = import_path.partition(":")
    try:
        module = import_module(module_name)
        default_function = reduce(getattr, attribute_path.split("."), module)
    except (Exception, SystemExit) as error:
        print(json.dumps(_describe_error(error)), file=stream, flush=True)
        return
    print("{}", file=stream, flush=True)
    while line := stream.readline():
        try:
            request = json.loads(line)
            function_name = request.get("function_name")
            function = getattr(module, function_name) if function_name else default_function
            reply = _call_function(function, request)
        except (Exception, SystemExit) as error:
            reply = _describe_error(error)
        print(json.dumps(reply), file=stream, flush=True)


if __name__ == "__main__":
    _serve_requests(int(sys.argv[1]), sys.argv[2], sys.argv[3])
