"""Tests of the directory walk, the line reader and the atomic write."""

import gzip

import pytest

from harness_datasets import files
from harness_datasets.errors import DatasetError
from harness_datasets.files import find_files, read_lines, write_atomically
from tests.datasets.corpus import write_text


def test_find_files_follows_links_once_and_skips_hidden_entries(tmp_path):
    root = tmp_path / "root"
    for name in "root/b.txt", "root/.hidden.txt", "root/.hidden/c.txt", "outside/a.txt":
        write_text(tmp_path / name, "")
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "second_link").symlink_to(tmp_path / "outside")
    (root / "cycle").symlink_to(root)
    assert find_files(root) == [root / "b.txt", root / "link/a.txt"]


@pytest.mark.parametrize("block_length", [1, 2, 3, 5, 1000])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_lines_and_line_numbers_do_not_depend_on_block_length(
    tmp_path, monkeypatch, name, block_length
):
    monkeypatch.setattr(files, "TEXT_BLOCK_LENGTH", block_length)
    path = tmp_path / name
    encode = gzip.compress if name.endswith(".gz") else bytes
    content = "\ufeffone\r\n\r\n\ntwo é\r\ufeffthree".encode()
    path.write_bytes(encode(content))
    assert list(read_lines(path)) == ["one", "", "", "two é", "three"]
    path.write_bytes(encode(content + b"\n\xe9\n"))
    with pytest.raises(DatasetError, match="line 6, not UTF-8"):
        list(read_lines(path))


def test_overlong_line_is_rejected(tmp_path):
    path = write_text(tmp_path / "a.txt", "short\n" + "x" * 2 * files.MAX_LINE_LENGTH)
    with pytest.raises(DatasetError, match="line 2, exceeds the limit"):
        list(read_lines(path))


def test_truncated_gzip_file_is_rejected(tmp_path):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(b"line\n" * 100)[:-10])
    with pytest.raises(DatasetError, match="not a complete gzip file"):
        list(read_lines(path))


def test_failed_atomic_write_keeps_previous_content(tmp_path):
    path = write_text(tmp_path / "a.txt", "previous")

    def write_and_fail():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        write_and_fail()
    assert path.read_text() == "previous"
    assert list(tmp_path.iterdir()) == [path]
