"""Check that the relative links in the documentation point to existing files and headings."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGE_PATHS, parse_page


def find_link_targets(path):
    """Yield the target of every link and image in the page at `path`."""
    for token in parse_page(path):
        for child in token.children or []:
            if child.type == "link_open":
                yield child.attrs["href"]
            elif child.type == "image":
                yield child.attrs["src"]


def find_anchors(path):
    """Return the anchors that GitHub generates for the headings of the page at `path`."""
    anchors = set()
    for token, next_token in pairwise(parse_page(path)):
        if token.type == "heading_open":
            heading = re.sub(r"[^\w -]", "", next_token.content.lower())
            anchors.add(heading.replace(" ", "-"))
    return anchors


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.stem)
def test_relative_links_resolve(path):
    for target in find_link_targets(path):
        url = urlsplit(target)
        if url.scheme:
            continue
        target_path = path.parent / unquote(url.path) if url.path else path
        assert target_path.exists(), target
        if url.fragment:
            assert unquote(url.fragment) in find_anchors(target_path), target
