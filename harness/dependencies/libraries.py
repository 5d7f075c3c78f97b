"""The versions of installed libraries, read from their metadata without importing them."""

import base64
import csv
import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path

from harness.common.hashing import compute_digest
from harness.dependencies.file_digests import MISSING, hash_directory, hash_file
from harness.dependencies.tracing.access import get_stamp
from harness.dependencies.tracing.origins import HASHED_PACKAGES, SITE_DIRECTORY_NAMES

_REQUIREMENT_NAME = re.compile(r"[\w.-]+")


class _SiteDirectory:
    """The distributions that are installed in one directory, by normalized name."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.metadata_paths = {
            _normalize_name(path.stem.partition("-")[0]): path
            for path in sorted(directory.glob("*-info"))
        }
        self.get_version = cache(self._compute_version)
        self.get_requirements = cache(self._read_requirements)
        self._names_by_package: dict[str, set[str]] = defaultdict(set)

    def _compute_version(self, name: str) -> str:
        """Return the version, followed by hashes of the URL that it was built from and of edits.

        A package that was copied here has no metadata, so its version is a hash of its content.
        """
        path = self.metadata_paths.get(name)
        if path is None:
            package_path = self._directory / name
            if package_path.is_dir():
                return hash_directory(package_path)
            return hash_file(self._directory / f"{name}.py")
        version = path.stem.partition("-")[2] or PathDistribution(path).version
        url_digest = hash_file(path / "direct_url.json")
        if url_digest != MISSING:
            version += f" ({url_digest[:8]})"
        if edited_files := _hash_edited_files(path / "RECORD"):
            version += f" (edited, {compute_digest(edited_files)[:8]})"
        return version

    def find_distributions(self, package_name: str) -> set[str]:
        """Return the distributions that provide a top-level package."""
        if _normalize_name(package_name) in self.metadata_paths:
            return {_normalize_name(package_name)}
        if not self._names_by_package:
            for name, path in self.metadata_paths.items():
                read_text = PathDistribution(path).read_text
                listing = read_text("RECORD") or read_text("top_level.txt") or ""
                for provided_name in set(re.findall(r"^\w+", listing, re.MULTILINE)):
                    self._names_by_package[provided_name].add(name)
        return self._names_by_package.get(package_name, set())

    def _read_requirements(self, name: str) -> set[str]:
        try:
            requirements = PathDistribution(self.metadata_paths[name]).requires or ()
        except FileNotFoundError:  # as left by an interrupted installation
            return set()
        required = [text for text in requirements if "extra" not in text.partition(";")[2]]
        matches = map(_REQUIREMENT_NAME.match, required)
        return {_normalize_name(match[0]) for match in matches if match}


def list_library_versions(module_paths: Iterable[str]) -> dict[str, str]:
    """Return the versions of the libraries that contain `module_paths`, and of their requirements.

    A library of another environment is named `NAME@SITE_DIRECTORY`. A name in
    `HASHED_PACKAGES` may stand in for a path.
    """
    paths = set(module_paths)
    versions = {name: _hash_package(name) for name in HASHED_PACKAGES if name in paths}
    for directory, package_name in set(map(_split_module_path, paths - versions.keys())):
        site = _get_site_directory(directory)
        suffix = "" if directory in sys.path else f"@{directory}"
        names = list(site.find_distributions(package_name))
        if not names and site.get_version(package_name) != MISSING:
            versions[package_name + suffix] = site.get_version(package_name)
        for name in names:
            if name + suffix not in versions and name in site.metadata_paths:
                versions[name + suffix] = site.get_version(name)
                names += site.get_requirements(name)
    return versions


def get_library_version(library: str) -> str:
    """Return the current version of a key of `list_library_versions`, or `MISSING`."""
    if library in HASHED_PACKAGES:
        return _hash_package(library)
    name, _, other_directory = library.partition("@")
    for directory in [other_directory] if other_directory else sys.path:
        if Path(directory).name in SITE_DIRECTORY_NAMES:
            version = _get_site_directory(directory).get_version(name)
            if version != MISSING:
                return version
    return MISSING


def clear_library_cache() -> None:
    """Make later calls check the installed files for edits again."""
    _read_site_directory.cache_clear()


def _hash_edited_files(record_path: Path) -> dict[str, str]:
    """Hash the files that differ from a distribution's `RECORD`, by their path in it.

    An installer writes `RECORD` last, so an older file of the listed size is not read.
    """
    if not record_path.is_file():
        return {}
    install_time = record_path.stat().st_mtime_ns
    site_directory = str(record_path.parent.parent)
    digests = {}
    for row in csv.reader(record_path.read_text(errors="replace").splitlines()):
        # A script, which is outside the site directory, has the interpreter's path in it.
        if len(row) != 3 or not row[1].startswith("sha256=") or row[0].startswith(".."):
            continue
        name, expected_hash, size = row
        path = f"{site_directory}/{name}"
        with suppress(OSError):  # images often omit a library's tests
            stat = os.stat(path)  # noqa: PTH116 (pathlib doubles the time)
            is_suspect = stat.st_mtime_ns > install_time or str(stat.st_size) != size
            if is_suspect and (digest := _compute_record_hash(Path(path))) != expected_hash:
                digests[name] = digest
    return digests


def _compute_record_hash(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return f"sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


@cache
def _hash_package(package_name: str) -> str:
    spec = find_spec(package_name)
    assert spec is not None
    paths = sorted(Path(str(spec.origin)).parent.rglob("[!.]*.py"))
    return compute_digest([hash_file(path) for path in paths])


@lru_cache(maxsize=1024)
def _split_module_path(module_path: str) -> tuple[str, str]:
    """Return the site directory and the top-level package of an installed file."""
    parts = Path(module_path).parts
    index = max(index for index, part in enumerate(parts) if part in SITE_DIRECTORY_NAMES)
    return str(Path(*parts[: index + 1])), parts[index + 1].partition(".")[0]


def _get_site_directory(directory: str) -> _SiteDirectory:
    return _read_site_directory(directory, get_stamp(directory))


@lru_cache(maxsize=16)
def _read_site_directory(directory: str, stamp: str) -> _SiteDirectory:
    return _SiteDirectory(Path(directory))


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
