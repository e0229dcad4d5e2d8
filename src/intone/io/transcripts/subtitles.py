"""Reader of SRT and WebVTT, including Zoom's speaker prefixes and YouTube's rolling captions."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise, takewhile
from pathlib import Path

from intone.errors import CorpusError
from intone.io.annotations import TIMELINE_NOTE
from intone.io.cells import parse_seconds
from intone.io.transcripts import limits
from intone.io.transcripts.captions import parse_timeline
from intone.io.transcripts.cues import Cue, ReadRequest, validate_times

_VOICE_TAG_PATTERN = re.compile(r"<v(?:\.[^\s<>]+)?[ \t]([^<>]+)>")
# Matches only SRT and WebVTT markup; other bracketed text is part of the transcript.
_MARKUP_PATTERN = re.compile(
    r"</?(?:[ibu]|c|v|lang|font|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
_NON_CUE_BLOCK_PATTERN = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
# Zoom writes "Ann Lee: text", and WhisperX writes "[SPEAKER_00]: text".
_SPEAKER_PREFIX_PATTERN = re.compile(r"\[?([^:?!\n\[\]]{1,60})\]?:\s")
_MIN_PREFIXED_FRACTION = 0.75  # Zoom omits the name where it cannot identify the speaker.
_MAX_ROLLING_GAP_SECONDS = 0.05
_MIN_ROLLING_FRACTION = 1 / 3


def read_subtitles(path: Path, request: ReadRequest) -> Iterator[Cue]:
    """Yield the cues of an SRT or WebVTT file, without markup."""
    header_lines: list[str] = []
    cues = list(limits.limit_cues(_iter_raw_cues(path, header_lines), path))
    if not cues and header_lines and not header_lines[0].upper().startswith("WEBVTT"):
        raise CorpusError(f"{path} has no cue timing, such as 00:00:01,000 --> 00:00:02,500")

    voice_cues = (part for cue in _remove_rolling_repeats(cues) for part in _split_voices(cue))
    cues = list(limits.limit_cues(voice_cues, path))
    is_marked = TIMELINE_NOTE in header_lines
    yield from parse_timeline(cues, path, request, is_marked) or _parse_speaker_prefixes(cues)


def _iter_raw_cues(path: Path, header_lines: list[str]) -> Iterator[Cue]:
    """Yield cues with their markup, and append the lines before the first to `header_lines`."""
    cue = None
    lines: list[str] = []
    for line_number, raw_line in limits.iter_lines(path):
        line = raw_line.strip()
        if "-->" in line and line[0].isdigit():
            if cue:
                # The line before a timing may be that cue's sequence number or identifier.
                if lines and (lines[-1].isdecimal() or (len(lines) > 1 and not lines[-2])):
                    lines.pop()
                yield cue._replace(text=_extract_payload(lines, path))
            cue = _parse_timing(line, f"{path}, line {line_number}")
            lines = []
        elif cue:
            lines.append(line)
        elif line:
            header_lines.append(line)
    if cue:
        yield cue._replace(text=_extract_payload(lines, path))


def _parse_timing(line: str, location: str) -> Cue:
    start_text, _, remainder = line.partition("-->")
    if not remainder:
        raise CorpusError(f"{location}: invalid cue timing; expected START --> END")
    start = parse_seconds(start_text.strip(), location)
    end = parse_seconds(remainder.split()[0], location)
    return validate_times(Cue(start, end), location)


def _extract_payload(lines: Sequence[str], path: Path) -> str:
    """Return the first paragraph of the `lines` after a timing, unless it is a comment block."""
    payload = "\n".join(takewhile(bool, dropwhile(lambda line: not line, lines)))
    limits.check_count(len(payload), limits.MAX_CUE_CHARACTERS, "characters in a cue", path)
    return "" if payload and not lines[0] and _NON_CUE_BLOCK_PATTERN.match(payload) else payload


def _remove_rolling_repeats(cues: list[Cue]) -> list[Cue]:
    """In rolling captions, remove each cue's first line if it is the previous cue's last."""
    repeat_indices = {
        index for index, pair in enumerate(pairwise(cues), 1) if _repeats_last_line(*pair)
    }
    # A speaker can also repeat a line. Captions roll only if the repeat is above a new line, or
    # is displayed for an instant between two lines.
    is_rolling = len(repeat_indices) >= _MIN_ROLLING_FRACTION * len(cues) and any(
        "\n" in (cue.text or "") or cue.end - cue.start < _MAX_ROLLING_GAP_SECONDS
        for cue in map(cues.__getitem__, repeat_indices)
    )
    if not is_rolling:
        return cues
    return [
        cue._replace(text=(cue.text or "").partition("\n")[2]) if index in repeat_indices else cue
        for index, cue in enumerate(cues)
    ]


def _repeats_last_line(previous: Cue, cue: Cue) -> bool:
    if not cue.text or not previous.text or cue.start - previous.end > _MAX_ROLLING_GAP_SECONDS:
        return False
    first_line = cue.text.partition("\n")[0]
    return _remove_markup(first_line) == _remove_markup(previous.text.rpartition("\n")[2])


def _split_voices(cue: Cue) -> Iterator[Cue]:
    """Yield one plain-text cue per voice, dividing the duration by their character counts."""
    fields = _VOICE_TAG_PATTERN.split(cue.text or "")
    speakers = [None, *(html.unescape(name).strip() for name in fields[1::2])]
    texts = [_remove_markup(text) for text in fields[::2]]
    if len(texts) > 1 and not any(map(str.isalnum, texts[0])):
        texts[0] = ""  # This is a dialogue dash before the first voice.
    seconds_per_character = (cue.end - cue.start) / max(sum(map(len, texts)), 1)
    start = cue.start
    for speaker, text in zip(speakers, texts, strict=True):
        if text:
            end = round(start + seconds_per_character * len(text), 6)
            yield Cue(start, end, text, speaker)
            start = end


def _remove_markup(text: str) -> str:
    return html.unescape(_MARKUP_PATTERN.sub("", text)).strip()


def _parse_speaker_prefixes(cues: list[Cue]) -> list[Cue]:
    """Move "Name: " from the text to the speaker, if most of the cues start that way."""
    matches = [
        None if cue.speaker else _SPEAKER_PREFIX_PATTERN.match(cue.text or "") for cue in cues
    ]
    if sum(map(bool, matches)) < max(2, _MIN_PREFIXED_FRACTION * len(cues)):
        return cues
    return [
        cue._replace(speaker=match[1].strip(), text=match.string[match.end() :]) if match else cue
        for cue, match in zip(cues, matches, strict=True)
    ]
