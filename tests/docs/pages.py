"""Find the documentation's pages and parse their code blocks."""

from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class CodeBlock:
    """A fenced block whose info string is `LANGUAGE [OPTION[=VALUE] ...]`."""

    language: str
    options: dict[str, str]
    content: str
    location: str


def parse_page(path):
    """Return the Markdown tokens of the page at `path`."""
    return MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))


def read_code_blocks(path):
    """Return the fenced code blocks of the page at `path`, in order."""
    blocks = []
    for token in parse_page(path):
        if token.type != "fence":
            continue
        language, *words = token.info.split() or [""]
        options = {}
        for word in words:
            name, _, value = word.partition("=")
            options[name] = value
        location = f"{path.name}:{token.map[0] + 1}"
        blocks.append(CodeBlock(language, options, token.content, location))
    return blocks
