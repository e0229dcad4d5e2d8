"""Reader of Praat TextGrids, in the long and the short text format."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from intone.errors import CorpusError
from intone.io.transcripts.cues import Cue, ReadRequest, validate_times
from intone.io.transcripts.limits import MAX_LINE_COUNT, check_count, limit_cues
from intone.io.transcripts.tiers import group_tiers, select_tier_cues

# Praat reads only quoted strings and free-standing numbers, so both formats have the same tokens.
_TOKEN_PATTERN = re.compile(
    r'"(?P<string>(?:[^"]++|"")*+)"|(?<![^\s=])(?P<number>[-+]?\.?\d[\d.eE+-]*+)(?!\S)|!.*'
)


def read_textgrid(path: Path, request: ReadRequest) -> Iterator[Cue]:
    """Yield the labeled intervals of a TextGrid's selected tiers. Point tiers are ignored."""
    content = path.read_bytes()
    # By default, Praat saves a file as UTF-16 if it has a non-ASCII character.
    is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    try:
        tiers = group_tiers(limit_cues(_iter_intervals(text, path), path))
    except (ValueError, OverflowError) as error:
        raise CorpusError(f"{path} is not a TextGrid in Praat's text format: {error}") from error
    return select_tier_cues(tiers, path, request)


def _iter_intervals(text: str, path: Path) -> Iterator[tuple[str, Cue]]:
    """Yield the tier name and cue of each interval that has a label."""
    tokens = enumerate(_TOKEN_PATTERN.finditer(text))

    def read_token(kind: str) -> str:
        for token_index, token in tokens:
            check_count(token_index, 2 * MAX_LINE_COUNT, "values", path)
            if token.lastgroup == kind:
                return token[kind].replace('""', '"')
            if token.lastgroup:
                raise ValueError(f"expected a {kind}, not {token[0]:.40}")
        raise ValueError(f"expected a {kind}, not the end of the file")

    def read_time_range() -> tuple[float, float]:
        return float(read_token("number")), float(read_token("number"))

    if not read_token("string").startswith("ooTextFile") or read_token("string") != "TextGrid":
        raise ValueError('expected the file type "ooTextFile" and the object class "TextGrid"')
    read_time_range()
    for _ in range(int(read_token("number"))):
        has_intervals = read_token("string") == "IntervalTier"
        name = read_token("string")
        location = f"{path}, tier {name!r}"
        read_time_range()
        for _ in range(int(read_token("number"))):
            start = float(read_token("number"))
            end = float(read_token("number")) if has_intervals else start
            label = read_token("string")
            if has_intervals and label.strip():
                yield name, validate_times(Cue(start, end, label), location)
