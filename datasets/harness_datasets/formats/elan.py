"""Parser and writer for ELAN's annotation format, EAF."""

import html
import io
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from harness_datasets.errors import DatasetError
from harness_datasets.formats.fields import normalize_id, quote_field
from harness_datasets.formats.tiers import Tier, collect_tier_turns, group_boundaries_by_speaker
from harness_datasets.formats.turns_builder import TurnsBuilder
from harness_datasets.turns import Turns

# DATE is required. A constant keeps the output reproducible.
DOCUMENT_START = """\
<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" DATE="1970-01-01T00:00:00Z" FORMAT="3.0" VERSION="3.0" \
xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" \
xsi:noNamespaceSchemaLocation="http://www.mpi.nl/tools/elan/EAFv3.0.xsd">
  <HEADER TIME_UNITS="milliseconds" />
  <TIME_ORDER>
"""
DOCUMENT_END = """\
  <LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="turn" TIME_ALIGNABLE="true" />
</ANNOTATION_DOCUMENT>
"""
TIME_SLOT_TEMPLATE = '    <TIME_SLOT TIME_SLOT_ID="ts{}" TIME_VALUE="{}" />\n'
TIER_START_TEMPLATE = '  <TIER LINGUISTIC_TYPE_REF="turn" PARTICIPANT="{0}" TIER_ID="{0}">\n'
ANNOTATION_TEMPLATE = """\
    <ANNOTATION>
      <ALIGNABLE_ANNOTATION ANNOTATION_ID="a{}" TIME_SLOT_REF1="ts{}" TIME_SLOT_REF2="ts{}">
        <ANNOTATION_VALUE>{}</ANNOTATION_VALUE>
      </ALIGNABLE_ANNOTATION>
    </ANNOTATION>
"""
# In an attribute, an XML parser replaces these characters with spaces unless they are escaped.
WHITESPACE_ENTITIES = str.maketrans({"\t": "&#9;", "\n": "&#10;", "\r": "&#13;"})

type _Annotation = tuple[str, str, str, str]  # id, start slot, end slot and text


@dataclass
class _Document:
    """What the reader needs of a file. `tiers` has the attributes and annotations of each."""

    header: Element | None = None
    time_values: dict[str | None, str] = field(default_factory=dict)
    tiers: list[tuple[dict[str, str], list[_Annotation]]] = field(default_factory=list)


def read_elan(path: Path) -> dict[str, TurnsBuilder]:
    """Read the top-level tiers of an EAF file, whose stem is the recording id.

    Annotations without text count as turns, because ELAN's segmentation mode creates them.
    """
    try:
        document = _parse_document(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DatasetError(f"{path} is not valid XML ({error}): save it again in ELAN") from None
    header = document.header
    if header is None or header.get("TIME_UNITS", "milliseconds") != "milliseconds":
        raise DatasetError(f"{path} is not an ELAN file in milliseconds: save it again in ELAN")
    origin_ms = _get_time_origin(path, header)

    def get_seconds(annotation_id: str, attribute: str, slot_id: str) -> str:
        value = document.time_values.get(slot_id, "")
        if not value.isdecimal():
            raise DatasetError(
                f"{path}, annotation {quote_field(annotation_id)} has no "
                f"time in milliseconds for {attribute}: align it in ELAN"
            )
        return str((float(value) + origin_ms) / 1000)

    # If participants are declared, a tier of another type than theirs is not a speaker.
    speaker_types = {
        tier.get("LINGUISTIC_TYPE_REF") for tier, _ in document.tiers if tier.get("PARTICIPANT")
    }
    tiers = []
    for tier, annotations in document.tiers:
        intervals = [
            (
                get_seconds(annotation_id, "TIME_SLOT_REF1", start_slot),
                get_seconds(annotation_id, "TIME_SLOT_REF2", end_slot),
                text,
            )
            for annotation_id, start_slot, end_slot, text in annotations
        ]
        is_auxiliary = bool(speaker_types) and tier.get("LINGUISTIC_TYPE_REF") not in speaker_types
        name, participant = tier.get("TIER_ID", ""), tier.get("PARTICIPANT", "")
        tiers.append(Tier(name, intervals, participant, is_auxiliary))
    return {normalize_id(path.stem): collect_tier_turns(path, tiers)}


def _parse_document(data: bytes) -> _Document:
    """Parse incrementally, because the garbage collector's time on a whole tree is superlinear."""
    document = _Document()
    annotations: list[_Annotation] = []
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        match element.tag:
            case "TIME_SLOT":
                document.time_values[element.get("TIME_SLOT_ID")] = element.get("TIME_VALUE", "")
                element.clear()
            case "ALIGNABLE_ANNOTATION":
                slots = element.get("TIME_SLOT_REF1", ""), element.get("TIME_SLOT_REF2", "")
                text = element.findtext("ANNOTATION_VALUE", "").strip()
                annotations.append((element.get("ANNOTATION_ID", ""), *slots, text))
            case "TIER":
                if not element.get("PARENT_REF"):
                    document.tiers.append((dict(element.attrib), annotations))
                annotations = []
                element.clear()
            case "ANNOTATION" | "TIME_ORDER":
                element.clear()
            case "HEADER":
                document.header = element
    return document


def _get_time_origin(path: Path, header: Element) -> int:
    """Return the time of the linked audio, in milliseconds, at which the annotations start."""
    media = header.findall("MEDIA_DESCRIPTOR")
    audio = [item for item in media if item.get("MIME_TYPE", "").startswith("audio")]
    origins = {item.get("TIME_ORIGIN", "0") for item in audio or media} or {"0"}
    if len(origins) > 1 or not min(origins).isdecimal():
        raise DatasetError(
            f"{path} links media with TIME_ORIGIN {', '.join(sorted(origins))}: "
            "keep only the link to the evaluated audio"
        )
    return int(origins.pop())


def format_elan(recordings: Mapping[str, Turns]) -> str:
    """Format the turns of one recording as EAF, with a tier for each speaker, in milliseconds."""
    [turns] = recordings.values()
    turns = Turns((turns.spans * 1000).round(), turns.speakers, turns.labels)
    boundaries_by_speaker = group_boundaries_by_speaker(turns)
    times = np.fromiter(itertools.chain(*boundaries_by_speaker.values()), np.int64)
    # The format lists time slots in chronological order.
    order = times.argsort(kind="stable")
    time_slots = itertools.starmap(TIME_SLOT_TEMPLATE.format, enumerate(times[order].tolist(), 1))
    numbered_slots = enumerate(itertools.batched((order.argsort() + 1).tolist(), 2, strict=True), 1)
    parts = [DOCUMENT_START, "".join(time_slots), "  </TIME_ORDER>\n"]
    for label, boundaries in boundaries_by_speaker.items():
        tier_slots = itertools.islice(numbered_slots, len(boundaries) // 2)
        escaped_label = html.escape(label).translate(WHITESPACE_ENTITIES)
        annotations = "".join(
            ANNOTATION_TEMPLATE.format(number, start_slot, end_slot, escaped_label)
            for number, (start_slot, end_slot) in tier_slots
        )
        parts += TIER_START_TEMPLATE.format(escaped_label), annotations, "  </TIER>\n"
    return "".join([*parts, DOCUMENT_END])
