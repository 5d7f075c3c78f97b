"""A local HTTP server that mirrors the layout of the corpora's servers."""

import threading
import zlib
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness_datasets import fetch_dataset

TIMEOUT_SECONDS = 60


class MirrorRequestHandler(BaseHTTPRequestHandler):
    """Logs served files and range offsets.

    A request for all of `server.stalling_file` gets half of it, and its connection closes after
    `server.release_event`.
    """

    def do_GET(self):
        server = self.server
        path = server.root / self.path.lstrip("/")
        if not path.is_file():
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        server.served_files.append(path.name)
        data = path.read_bytes()
        etag = f'"{zlib.crc32(data)}"'
        is_unchanged = self.headers.get("If-Range", etag) == etag
        offset = 0
        if server.supports_ranges and "Range" in self.headers and is_unchanged:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            server.range_offsets.append(offset)
            self.send_response(HTTPStatus.PARTIAL_CONTENT)
            self.send_header("Content-Range", f"bytes {offset}-{len(data) - 1}/{len(data)}")
        else:
            self.send_response(HTTPStatus.OK)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", len(data) - offset)
        self.end_headers()
        if offset or path.name != server.stalling_file:
            self.wfile.write(data[offset:])
            return
        self.wfile.write(data[: len(data) // 2])
        server.stall_event.set()
        server.release_event.wait(TIMEOUT_SECONDS)

    def log_message(self, *_):
        pass


@contextmanager
def serve_mirror(root):
    """Serve `root` on a free local port, and yield the server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorRequestHandler) as server:
        server.root = root
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.served_files = []
        server.range_offsets = []
        server.supports_ranges = True
        server.stalling_file = None
        server.stall_event = threading.Event()
        server.release_event = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.release_event.set()
            server.shutdown()


def fetch_from_mirror(spec, mirror):
    return fetch_dataset(spec, mirror=mirror.url, progress=False)


def get_served_path(mirror, url):
    """Return the path at which `mirror` serves `url`, after creating its directory."""
    path = mirror.root / url.removeprefix("https://")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
