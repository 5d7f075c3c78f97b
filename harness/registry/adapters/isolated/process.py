"""The long-lived process that runs server.py in an isolated environment."""

import json
import os
import socket
import subprocess
import tempfile
import time
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.common.errors import HarnessError
from harness.common.processes import kill_process_tree, read_output_tail
from harness.common.temporary_directories import open_temporary_directory
from harness.dependencies.child_trace import ChildTrace, open_child_trace
from harness.registry.adapters.base import ExternalSystemError
from harness.registry.adapters.isolated.environment import Environment

# It is passed with -c, because the tracer would count a script as one of the user's files.
_SERVER_CODE = Path(__file__).with_name("server.py").read_text()
_RECEIVE_BYTES = 1 << 16
_POLL_SECONDS = 0.5


class IsolatedProcess:
    """Start a process that imports a function and then calls it on request.

    The process is killed when this object is deleted.

    Parameters
    ----------
    environment
        The installed environment.
    import_path
        `module:function`.
    module_directory, working_directory
        The first entry of the process's `sys.path`, and the directory in which it runs.
    is_traced
        Whether to report the files and modules that it uses to the dependency recordings.

    Attributes
    ----------
    temporary_directory
        A directory for the inputs, whose files are never dependencies.
    model_key
        Identifies the model that a request has loaded, if any.
    """

    def __init__(
        self,
        environment: Environment,
        import_path: str,
        module_directory: Path,
        working_directory: Path,
        *,
        is_traced: bool,
    ) -> None:
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self.temporary_directory = stack.enter_context(open_temporary_directory())
        self._output_file = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        variables = _build_variables(environment)
        self.model_key = ""
        self._trace: ChildTrace | None = None
        if is_traced:
            # The pinned requirements already identify the libraries, wherever they are installed.
            self._trace = stack.enter_context(
                open_child_trace(self.temporary_directory, variables, ignored_kinds=["library"])
            )
            variables = self._trace.environment
        self._socket, child_socket = socket.socketpair()
        stack.enter_context(self._socket).settimeout(_POLL_SECONDS)
        with child_socket:
            arguments = [str(child_socket.fileno()), str(module_directory), import_path]
            self._process = subprocess.Popen(
                [environment.interpreter, "-c", _SERVER_CODE, *arguments],
                cwd=working_directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=self._output_file,
                stderr=self._output_file,
                pass_fds=[child_socket.fileno()],
            )
        stack.callback(_stop_process, self._process)

    @property
    def is_alive(self) -> bool:
        """Whether the process can receive a request."""
        return self._process.poll() is None

    def call_function(self, request: dict[str, object], time_limit: float | None) -> dict[str, Any]:
        """Send a request, as server.py describes it, and return the reply.

        Raises
        ------
        ExternalSystemError
            If the function raises an exception, or the process exits or times out.
        """
        self._output_file.truncate(0)  # the output of earlier calls
        self._output_file.seek(0)  # the process shares this offset
        with suppress(ConnectionError):  # `receive_reply` reports the exit status
            self._socket.settimeout(None)
            self._socket.sendall(json.dumps(request).encode() + b"\n")
        self._socket.settimeout(_POLL_SECONDS)
        reply = self.receive_reply(time_limit)
        if "error" in reply:
            raise self.make_error(reply["error"])
        return reply

    def receive_reply(self, time_limit: float | None) -> dict[str, Any]:
        """Wait for the next reply. After `time_limit` seconds, kill the process.

        Raises
        ------
        ExternalSystemError
            If the process exits or times out.
        """
        try:
            reply: dict[str, Any] = json.loads(self._read_line(time_limit))
        except BaseException as error:
            _stop_process(self._process)  # A late reply must not answer the next request.
            if isinstance(error, HarnessError):
                raise self.make_error(str(error)) from None
            raise
        finally:
            if self._trace:
                self._trace.report_accesses()
                self._trace.compact_log()
        return reply

    def make_error(self, cause: str) -> ExternalSystemError:
        """Build the error for `cause`, with the end of the process's output."""
        return ExternalSystemError(cause, read_output_tail(self._output_file.fileno()))

    def _read_line(self, time_limit: float | None) -> bytes:
        start_time = time.monotonic()
        line = bytearray()
        while not line.endswith(b"\n"):
            try:
                chunk = self._socket.recv(_RECEIVE_BYTES)
            except TimeoutError:
                if time_limit and time.monotonic() - start_time > time_limit:
                    raise HarnessError(f"stopped at the time limit of {time_limit:g} s") from None
                if self.is_alive:
                    continue
                chunk = b""  # a forked child keeps the socket open
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise HarnessError(f"its process exited with status {self._process.wait()}")
            line += chunk
        return bytes(line)


def _build_variables(environment: Environment) -> dict[str, str]:
    """Return the environment variables that activate `environment` and hide other packages."""
    variables = dict(os.environ)
    variables.pop("PYTHONHOME", None)
    variables.pop("PYTHONPATH", None)
    search_path = [str(environment.interpreter.parent), variables.get("PATH", os.defpath)]
    return variables | {
        "PATH": os.pathsep.join(search_path),
        "PYTHONUNBUFFERED": "1",
        "VIRTUAL_ENV": str(environment.directory),
    }


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        kill_process_tree(process.pid)
    process.wait()
