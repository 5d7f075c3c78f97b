"""Templates and output files of HTML pages."""

from html import escape
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.common.errors import HarnessError
from harness_datasets.files import write_atomically


def create_environment() -> Environment:
    """Create an environment for this package's templates, which escapes every value."""
    return Environment(
        loader=PackageLoader("harness.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def format_iframe(html: str) -> str:
    """Wrap a document in a frame, which keeps its styles and keys apart from a notebook's."""
    return f'<iframe srcdoc="{escape(html)}" width="100%" height="720"></iframe>'


def validate_page_path(path: Path) -> None:
    """Raise `HarnessError` unless `path` can be an HTML file."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise HarnessError(
            f"the page is one HTML file, but the output path (out, --out) is {path}: "
            "use a file name such as report.html"
        )


def write_page(path: str | Path, html: str) -> Path:
    """Write `html` to `path` atomically, and return the path."""
    path = Path(path).expanduser()
    validate_page_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")
    return path
