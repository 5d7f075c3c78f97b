"""Resumable transfer of one file over HTTP."""

import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from harness_datasets.errors import DatasetError

if TYPE_CHECKING:
    from requests import Session

type ProgressCallback = Callable[[int, int | None], None]

MAX_RETRIES = 2
"""Consecutive attempts that may fail without extending the file."""
RETRY_DELAY_SECONDS = 1.0
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 1 << 16


class NotFoundError(DatasetError):
    """The server responded with HTTP 404."""


def transfer_file(
    session: Session, url: str, path: Path, report_progress: ProgressCallback
) -> None:
    """Download `url` to `path`, continuing from the bytes that an earlier call saved.

    Parameters
    ----------
    session : requests.Session
        Connection pool.
    url : str
        URL of the file.
    path : Path
        Output file, which exists only when complete. Until then, `PATH.partial` has the data, and
        `PATH.validator` has the ETag or modification time of the remote file.
    report_progress : callable
        Takes the saved byte count, and the total or None.

    Raises
    ------
    DatasetError
        If the server rejects the request, or `MAX_RETRIES` is exceeded. The partial file is kept.
    """
    from requests import RequestException

    partial_path = path.with_name(f"{path.name}.partial")
    validator_path = path.with_name(f"{path.name}.validator")
    partial_path.touch()
    max_saved_bytes = partial_path.stat().st_size
    failure_count = 0
    while True:
        try:
            _request_remainder(session, url, partial_path, validator_path, report_progress)
            break
        except RequestException as error:
            response = error.response
            if response is not None and response.status_code == HTTPStatus.NOT_FOUND:
                raise NotFoundError(
                    f"{url} is not on the server; try again later, or set mirror (--mirror) to "
                    "another server"
                ) from None
            saved_bytes = partial_path.stat().st_size
            failure_count = 0 if saved_bytes > max_saved_bytes else failure_count + 1
            max_saved_bytes = max(max_saved_bytes, saved_bytes)
            if failure_count > MAX_RETRIES:
                cause = type(error).__name__ if response is None else response.reason
                raise DatasetError(
                    f"could not download {url} ({cause}); check the network and run the command "
                    "again, which resumes the download"
                ) from None
            time.sleep(RETRY_DELAY_SECONDS * failure_count)
    partial_path.replace(path)
    validator_path.unlink(missing_ok=True)


def _request_remainder(
    session: Session,
    url: str,
    partial_path: Path,
    validator_path: Path,
    report_progress: ProgressCallback,
) -> None:
    from requests import HTTPError

    saved_bytes = partial_path.stat().st_size
    headers = {"Accept-Encoding": "identity"}  # Byte offsets must refer to the decoded file.
    if saved_bytes:
        headers["Range"] = f"bytes={saved_bytes}-"
        # If the remote file has changed, the server ignores Range and sends all of it.
        if validator_path.exists() and (validator := validator_path.read_text(encoding="utf-8")):
            headers["If-Range"] = validator
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        content_range = response.headers.get("Content-Range", "")
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            if content_range == f"bytes */{saved_bytes}":
                return
            partial_path.write_bytes(b"")
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            saved_bytes = 0
            partial_path.write_bytes(b"")
            # If-Range does not accept a weak ETag, which starts with W/.
            etag = response.headers.get("ETag", "")
            validator = etag if etag.startswith('"') else response.headers.get("Last-Modified", "")
            validator_path.write_text(validator, encoding="utf-8")
            total_text = response.headers.get("Content-Length", "")
        elif content_range.startswith(f"bytes {saved_bytes}-"):
            total_text = content_range.rpartition("/")[2]
        else:
            partial_path.write_bytes(b"")
            raise HTTPError(response=response)
        total_bytes = int(total_text) if total_text.isdecimal() else None
        with partial_path.open("ab", buffering=0) as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                saved_bytes += file.write(chunk)
                report_progress(saved_bytes, total_bytes)
        if total_bytes is not None and saved_bytes < total_bytes:
            raise HTTPError(response=response)
