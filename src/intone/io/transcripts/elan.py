"""Reader of ELAN's annotation format, EAF."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, parse

from intone.errors import CorpusError
from intone.io.transcripts.cues import Cue, ReadRequest, validate_times
from intone.io.transcripts.limits import MAX_XML_TOKEN_COUNT, check_delimiter_count
from intone.io.transcripts.tiers import Tier, select_tier_cues

type _TimeRange = tuple[float, float]


class _NoDoctypeTreeBuilder(TreeBuilder):
    """Refuses a document type declaration, whose entities could expand beyond the size limit."""

    def doctype(self, *_: object) -> NoReturn:
        raise ParseError("it has a document type declaration")


def read_eaf(path: Path, request: ReadRequest) -> Iterator[Cue]:
    """Yield the annotations of an EAF document's selected tiers, with participants as speakers."""
    check_delimiter_count(path, b"<=", MAX_XML_TOKEN_COUNT, "XML tags and attributes")
    try:
        document = parse(path, XMLParser(target=_NoDoctypeTreeBuilder())).getroot()
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ParseError(f"its root element is {document.tag:.40}")
        time_ranges = _resolve_time_ranges(document)
    except (ParseError, ValueError, LookupError) as error:
        raise CorpusError(f"{path} is not an EAF document: {error}") from error

    participants = {tier.get("TIER_ID"): tier.get("PARTICIPANT") for tier in document.iter("TIER")}
    tiers = []
    for element in document.iterfind("TIER"):
        name = element.get("TIER_ID", "")
        location = f"{path}, tier {name!r}"
        speaker = element.get("PARTICIPANT") or participants.get(element.get("PARENT_REF"))
        cues = []
        for annotation in element.iterfind("ANNOTATION/*"):
            if time_range := time_ranges.get(annotation.get("ANNOTATION_ID", "")):
                text = annotation.findtext("ANNOTATION_VALUE", "")
                cues.append(validate_times(Cue(*time_range, text, speaker), location))
        tiers.append(Tier(name, cues, element.get("PARENT_REF")))
    return select_tier_cues(tiers, path, request)


def _resolve_time_ranges(document: Element) -> dict[str, _TimeRange]:
    """Return the seconds of each annotation, by ID. Subdivisions share their parent's evenly."""
    seconds_by_slot = {
        slot.attrib["TIME_SLOT_ID"]: float(slot.attrib["TIME_VALUE"]) / 1000
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    time_ranges: dict[str, _TimeRange] = {}
    # The IDs of each annotation's children, by tier index.
    child_ids: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for tier_index, tier in enumerate(document.iterfind("TIER")):
        time_ranges.update(_iter_aligned_ranges(tier, seconds_by_slot))
        for child in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
            parent_id = child.attrib["ANNOTATION_REF"]
            child_ids[parent_id][tier_index].append(child.attrib["ANNOTATION_ID"])

    pending_ids = list(time_ranges)
    while pending_ids:
        parent_id = pending_ids.pop()
        for sibling_ids in child_ids.pop(parent_id, {}).values():
            time_ranges.update(_divide_range(time_ranges[parent_id], sibling_ids))
            pending_ids += sibling_ids
    return time_ranges


def _iter_aligned_ranges(
    tier: Element, seconds_by_slot: Mapping[str, float]
) -> Iterator[tuple[str, _TimeRange]]:
    """Yield annotation IDs and ranges. Slots with no time are spaced between those with one."""
    start = None
    annotation_ids: list[str] = []
    for annotation in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION"):
        if (slot := annotation.attrib["TIME_SLOT_REF1"]) in seconds_by_slot:
            start = seconds_by_slot[slot]
            annotation_ids = []
        annotation_ids.append(annotation.attrib["ANNOTATION_ID"])
        end = seconds_by_slot.get(annotation.attrib["TIME_SLOT_REF2"])
        if start is not None and end is not None:
            yield from _divide_range((start, end), annotation_ids)
            start = end
            annotation_ids = []


def _divide_range(
    time_range: _TimeRange, annotation_ids: list[str]
) -> Iterator[tuple[str, _TimeRange]]:
    start, end = time_range
    step = (end - start) / len(annotation_ids)
    for index, annotation_id in enumerate(annotation_ids):
        yield annotation_id, (round(start + index * step, 6), round(start + (index + 1) * step, 6))
