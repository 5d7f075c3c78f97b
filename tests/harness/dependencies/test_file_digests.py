"""Large files are read once for each stamp."""

from unittest.mock import Mock

from harness.common.directories import get_cache_root
from harness.dependencies import file_digests
from harness.dependencies.file_digests import MIN_CACHED_BYTES, hash_directory, hash_file


def test_large_file_is_read_once_per_stamp(tmp_path, monkeypatch):
    read_file = Mock(wraps=file_digests.compute_file_digest)
    monkeypatch.setattr(file_digests, "compute_file_digest", read_file)
    monkeypatch.setattr(file_digests, "MIN_CACHED_AGE_SECONDS", 0)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "model.ckpt"
    path.write_bytes(bytes(MIN_CACHED_BYTES))
    digest = hash_file(path)
    assert (hash_file(path), read_file.call_count) == (digest, 1)

    (entry_path,) = (get_cache_root() / "digests").iterdir()
    entry_path.write_text("x" + entry_path.read_text()[1:])
    assert (hash_file(path), read_file.call_count) == (digest, 2)

    path.write_bytes(bytes(MIN_CACHED_BYTES + 1))
    assert hash_file(path) != digest


def test_directory_digest_covers_names_and_content_only(project):
    directory = project.write("model/layers/weights", 1).parent.parent
    digest = hash_directory(directory)
    for name in (".git/index", "__pycache__/a.pyc", "run/journal", "run/lock"):
        project.write(f"model/{name}", "")
    (directory / "loop").symlink_to(directory)
    assert hash_directory(directory) == digest
    path = project.write("model/layers/weights", 2)
    assert hash_directory(directory) != digest
    project.write(path, 1).rename(directory / "weights")
    assert hash_directory(directory) != digest
