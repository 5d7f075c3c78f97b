"""Downloads into a corpus directory. A file appears at its final path only when it is complete."""

import gzip
import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

from harness_datasets.audio.header import read_header
from harness_datasets.corpora.transfer import CHUNK_BYTES, NotFoundError, transfer_file
from harness_datasets.errors import DatasetError

if TYPE_CHECKING:
    from requests import Session
    from rich.progress import Progress

_ARCHIVE_ERRORS = zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError


@dataclass(frozen=True)
class Downloader:
    """Downloads the missing files of one corpus.

    Attributes
    ----------
    root : Path
        Corpus directory.
    staging_directory : Path
        Directory for incomplete downloads, on the same file system. The caller must lock it.
    mirror : str or None
        URL of a server that serves `https://HOST/PATH` as `MIRROR/HOST/PATH`.
    progress : rich.progress.Progress
        Progress display.
    session : requests.Session
        Connection pool.
    """

    root: Path
    staging_directory: Path
    mirror: str | None
    progress: Progress
    session: Session

    def download_file(self, base_url: str, relative_path: str, label_prefix: str = "") -> Path:
        """Download `base_url/relative_path` to `root/relative_path`, unless that file exists."""
        target_path = self.root / relative_path
        if not target_path.exists():
            staged_path = self.download_to_staging(f"{base_url}/{relative_path}", label_prefix)
            target_path.parent.mkdir(parents=True, exist_ok=True)
            staged_path.replace(target_path)
        return target_path

    def download_files(self, base_url: str, relative_paths: Sequence[str]) -> None:
        """Download several files. HTTP 404 errors are raised after the other files complete."""
        error_messages = []
        for number, relative_path in enumerate(relative_paths, start=1):
            try:
                self.download_file(base_url, relative_path, f"{number}/{len(relative_paths)} ")
            except NotFoundError as error:
                error_messages.append(str(error))
        if error_messages:
            raise DatasetError("\n".join(error_messages))

    def download_archive(
        self, url: str, member_patterns: Sequence[str], directory_name: str
    ) -> None:
        """Download a .zip or .tar.gz file and extract some of its members.

        Parameters
        ----------
        url : str
            URL of the archive.
        member_patterns : sequence of str
            Glob patterns of the members to extract. Their directories are discarded.
        directory_name : str
            Target directory under `root`. If it exists, nothing is downloaded.
        """
        target_directory = self.root / directory_name
        if target_directory.exists():
            return
        archive_path = self.download_to_staging(url)
        extraction_directory = self.staging_directory / "extracted"
        shutil.rmtree(extraction_directory, ignore_errors=True)  # Left by an interrupted call.
        extraction_directory.mkdir()
        try:
            _extract_members(archive_path, member_patterns, extraction_directory)
        except _ARCHIVE_ERRORS as error:
            archive_path.unlink()
            raise DatasetError(
                f"the archive from {url} is corrupt ({error}); run the command again"
            ) from None
        extraction_directory.replace(target_directory)
        archive_path.unlink()

    def download_to_staging(
        self, url: str, label_prefix: str = "", sha256: str | None = None
    ) -> Path:
        """Download `url` to the staging directory. The caller moves or deletes the file.

        Parameters
        ----------
        url : str
            URL on the corpus's own server.
        label_prefix : str
            Text before the file name in the progress display.
        sha256 : str, optional
            Expected hexadecimal digest. Without it, only the type of the content is checked.

        Returns
        -------
        Path
        """
        file_name = url.rpartition("/")[2]
        # Different URLs may have the same file name.
        url_digest = hashlib.sha256(url.encode()).hexdigest()
        path = self.staging_directory / f"{url_digest[:8]}-{file_name}"
        if self.mirror:
            url = f"{self.mirror.rstrip('/')}/{url.removeprefix('https://')}"
        label = label_prefix + file_name
        task_id = self.progress.add_task(label, total=None)

        def report_progress(saved_bytes: int, total_bytes: int | None) -> None:
            self.progress.update(task_id, completed=saved_bytes, total=total_bytes)

        try:
            if not path.exists():
                transfer_file(self.session, url, path, report_progress)
        finally:
            self.progress.remove_task(task_id)
        if sha256 and _compute_sha256(path) != sha256:
            path.unlink()
            raise DatasetError(f"{url} does not have the expected checksum; run the command again")
        if not sha256 and not _has_plausible_content(path):
            path.unlink()
            raise DatasetError(f"{url} returned unexpected content; run the command again")
        if not self.progress.disable and not self.progress.console.is_terminal:
            self.progress.console.print(f"fetched {label}", markup=False, highlight=False)
        return path


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _extract_members(
    archive_path: Path, member_patterns: Sequence[str], output_directory: Path
) -> None:
    for member, source in _iter_archive_files(archive_path):
        if any(map(member.match, member_patterns)) and not member.name.startswith("."):
            with (output_directory / member.name).open("wb") as target:
                shutil.copyfileobj(source, target)
    if not any(output_directory.iterdir()):
        raise zipfile.BadZipFile(f"no member matches {' or '.join(member_patterns)}")


def _iter_archive_files(archive_path: Path) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    if archive_path.suffix == ".zip":
        with zipfile.ZipFile(archive_path) as zip_archive:
            for name in zip_archive.namelist():
                with zip_archive.open(name) as zip_member:
                    yield PurePosixPath(name), zip_member
        return
    with gzip.open(archive_path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar_archive:
        for member in tar_archive:
            if member.isfile() and (tar_member := tar_archive.extractfile(member)):
                yield PurePosixPath(member.name), tar_member
        while stream.read(CHUNK_BYTES):  # gzip verifies its checksum at the end of the stream.
            pass


def _has_plausible_content(path: Path) -> bool:
    """Check that a download is not empty, a truncated WAV, or HTML such as a proxy's login page."""
    if path.suffix == ".wav":
        try:
            return read_header(path).frame_count > 0
        except DatasetError:
            return False
    with path.open("rb") as file:
        leading_bytes = file.read(256).lstrip()
    return bool(leading_bytes) and not leading_bytes.startswith(b"<")
