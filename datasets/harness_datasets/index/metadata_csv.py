"""Reader for `metadata.csv`, the optional table of recording attributes such as `domain`."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from unicodedata import normalize

from harness_datasets.errors import DatasetError
from harness_datasets.files import read_lines
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.id_matching import IdMatcher
from harness_datasets.messages import format_truncated_list

FILE_NAME = "metadata.csv"
ID_COLUMN = "recording"
DELIMITERS = ",;\t|"

type Attributes = dict[str, str]


def apply_metadata_csv(index: CorpusIndex, directory: Path) -> None:
    """Add the attributes in the `metadata.csv` of `directory`, if there is one, to `index`."""
    with index.collect_errors():
        for path in sorted(directory.glob(FILE_NAME, case_sensitive=False)):
            rows = read_attribute_table(path, ID_COLUMN)
            if rows is None:
                index.add_warning(f"{path} is ignored: it has no `{ID_COLUMN}` column; add one")
            else:
                _add_attributes(index, rows, path)


def read_attribute_table(path: Path, id_column: str) -> list[tuple[str, Attributes]] | None:
    """Read a delimited table with one row per recording.

    Parameters
    ----------
    path : Path
        UTF-8 file. Rows above the header, and blank rows, are skipped.
    id_column : str
        Name of the column that identifies the recording. It also locates the header.

    Returns
    -------
    list of (str, dict) or None
        Each row's id, and its non-blank cells by column name. Column names are converted to lower
        case, with `_` between words. None if no row contains `id_column`.
    """
    lines = [f"{line}\n" for line in read_lines(path)]
    try:
        for header_index, line in enumerate(lines):
            if delimiter := _find_header_delimiter(line, id_column):
                return list(_parse_rows(path, lines, header_index, delimiter, id_column))
    except csv.Error as error:
        raise DatasetError(f"{path} is not valid CSV ({error}); check its quotes") from None
    return None


def _find_header_delimiter(line: str, id_column: str) -> str | None:
    """Return the delimiter with which `line` has `id_column` and another column, if any."""
    for delimiter in DELIMITERS:
        [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        columns = [_normalize_column_name(cell) for cell in cells]
        if id_column in columns and sum(map(bool, columns)) > 1:
            return delimiter
    return None


def _normalize_column_name(cell: str) -> str:
    return "_".join(re.findall(r"\w+", normalize("NFC", cell).lower()))


def _parse_rows(
    path: Path, lines: list[str], header_index: int, delimiter: str, id_column: str
) -> Iterator[tuple[str, Attributes]]:
    reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True)
    columns = [_normalize_column_name(cell) for cell in next(reader)]
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise DatasetError(f"{path} has {count} columns named {column!r}; rename one")
    # pandas and R write the row index as a first column without a name.
    first_data_index = 0 if columns[0] else 1
    for row in reader:
        location = f"{path}, line {header_index + reader.line_num}"
        attributes = {}
        for cell_index, cell in enumerate(row[first_data_index:], start=first_data_index):
            value = " ".join(normalize("NFC", cell).split())
            if not value:
                continue
            if cell_index >= len(columns) or not columns[cell_index]:
                raise DatasetError(
                    f"{location}: {value!r} is in a column without a name; name the column, or "
                    f"quote values that contain {delimiter!r}"
                )
            attributes[columns[cell_index]] = value
        if id_column in attributes:
            yield attributes.pop(id_column), attributes
        elif attributes:
            raise DatasetError(f"{location}: `{id_column}` is blank; write the recording's id")


def match_attribute_rows(
    rows: list[tuple[str, Attributes]], recording_ids: Iterable[str], path: Path
) -> dict[str, Attributes]:
    """Key the `rows` of the table `path` by the `recording_ids` that they denote."""
    matcher = IdMatcher(recording_ids)
    attributes_by_id: dict[str, Attributes] = {}
    for name, attributes in rows:
        # The table may also describe other splits of the corpus.
        recording_id = matcher.find_id(name)
        if recording_id and attributes_by_id.setdefault(recording_id, attributes) != attributes:
            raise DatasetError(f"{path} has two different rows for {recording_id}; remove one")
    _validate_value_spellings(attributes_by_id, path)
    return attributes_by_id


def _add_attributes(index: CorpusIndex, rows: list[tuple[str, Attributes]], path: Path) -> None:
    attributes_by_id = match_attribute_rows(rows, index.references, path)
    for recording_id, attributes in attributes_by_id.items():
        index.attributes.setdefault(recording_id, {}).update(attributes)
    if missing_ids := sorted(index.references.keys() - attributes_by_id.keys()):
        index.add_warning(
            f"{path} has no row for {format_truncated_list(missing_ids)}; add one for each, "
            "with the id spelled as in the reference"
        )


def _validate_value_spellings(attributes_by_id: dict[str, Attributes], path: Path) -> None:
    """Reject values that differ only in case, which would split one category into two."""
    spellings: dict[tuple[str, str], str] = {}
    for attributes in attributes_by_id.values():
        for column, value in attributes.items():
            first_value = spellings.setdefault((column, value.casefold()), value)
            if value != first_value:
                raise DatasetError(
                    f"{path} spells one {column} as {first_value!r} and as {value!r}; choose one"
                )
