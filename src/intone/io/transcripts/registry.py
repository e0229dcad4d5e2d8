"""Selection of a format's reader, and conversion of its cues to transcripts or segments."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from intone.errors import CorpusError
from intone.io.dataframes import FrameTable, TableSource
from intone.io.tables import TABLE_SUFFIXES, format_source
from intone.io.transcripts import limits
from intone.io.transcripts.cues import Cue, ReadRequest
from intone.io.transcripts.elan import read_eaf
from intone.io.transcripts.json_formats import read_json
from intone.io.transcripts.nist import read_ctm, read_rttm, read_stm
from intone.io.transcripts.subtitles import read_subtitles
from intone.io.transcripts.table_rows import read_table_rows
from intone.io.transcripts.text_exports import read_text_export
from intone.io.transcripts.textgrid import read_textgrid
from intone.results import Span

# In order of precedence. Whisper writes several formats at once, and JSON has word timestamps.
_READERS_BY_SUFFIX: dict[str, Callable[[Path, ReadRequest], Iterable[Cue]]] = {
    ".json": read_json,
    ".srt": read_subtitles,
    ".vtt": read_subtitles,
    **dict.fromkeys(TABLE_SUFFIXES, read_table_rows),
    ".tsv": read_text_export,
    ".jsonl.gz": read_table_rows,
    ".ctm": read_ctm,
    ".stm": read_stm,
    ".textgrid": read_textgrid,
    ".eaf": read_eaf,
    ".txt": read_text_export,
    ".rttm": read_rttm,
}
TRANSCRIPT_SUFFIXES = tuple(suffix for suffix in _READERS_BY_SUFFIX if suffix != ".rttm")

_MAX_TURN_PAUSE_SECONDS = 0.5
_MAX_TURN_SECONDS = 30.0  # Some recognizers leave no pause between words.
# JSON can encode half of a surrogate pair, which UTF-8 cannot.
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def get_format_suffix(path: Path) -> str | None:
    """Return the lowercase extension that selects the reader of `path`, or None."""
    name = path.name.lower()
    return next((suffix for suffix in _READERS_BY_SUFFIX if name.endswith(suffix)), None)


def read_transcript(source: TableSource) -> list[tuple[str, Span]]:
    """Read the timed words or phrases of a transcript.

    Args:
        source: A file with one of `TRANSCRIPT_SUFFIXES`, or a data frame.

    Returns:
        Each word's or phrase's recording name ("" if it has none) and span. A span's text starts
        with a space unless it attaches to the previous text, as in Chinese.

    Raises:
        CorpusError: If the transcript is unreadable, too large, malformed or of another format.
    """
    if isinstance(source, Path) and get_format_suffix(source) not in TRANSCRIPT_SUFFIXES:
        raise CorpusError(
            f"{source}: a transcript requires timestamps and words; "
            f"the supported formats are {', '.join(TRANSCRIPT_SUFFIXES)}"
        )
    named_spans = []
    for cue in _read_cues(source, ReadRequest(is_transcript=True)):
        text = _format_spaced_text(cue)
        span = Span(cue.start, cue.end, channel=cue.channel, speaker=cue.speaker, text=text)
        named_spans.append((cue.recording, span))
    return named_spans


def read_segments(
    source: TableSource, channel_mode: str | int, column_roles: Mapping[str, str] | None = None
) -> list[tuple[str, Span]]:
    """Read the segments of a file or data frame. Single words are merged into speaker turns.

    Args:
        source: A file in any format, or a data frame. An unknown extension denotes a table.
        channel_mode: The user's `channel` option, as for `resolve_channels`.
        column_roles: The user's column name for a role, as for `Table`.

    Returns:
        Each segment's recording name ("" if it has none) and span. A span's `columns` are a
        table's other cells, or another format's words or label as "text". Segments of zero
        duration are omitted.

    Raises:
        CorpusError: If `source` is unreadable, too large or malformed.
    """
    cues = _read_cues(source, ReadRequest(False, channel_mode, column_roles or {}))
    if any(cue.is_word for cue in cues):
        cues = _merge_words(cues)
    named_spans = []
    for cue in cues:
        start = max(cue.start, 0.0)
        if cue.end <= start:
            continue
        columns = cue.columns or ({} if cue.text is None else {"text": cue.text})
        span = Span(start, cue.end, channel=cue.channel, speaker=cue.speaker, columns=columns)
        named_spans.append((cue.recording, span))
    return named_spans


def _read_cues(source: TableSource, request: ReadRequest) -> list[Cue]:
    name = format_source(source)
    cues: Iterable[Cue]
    try:
        if isinstance(source, FrameTable) or not (suffix := get_format_suffix(source)):
            cues = read_table_rows(source, request)
        else:
            limits.check_file_size(source)
            cues = _READERS_BY_SUFFIX[suffix](source, request)
        return [_normalize_cue(cue, name) for cue in limits.limit_cues(cues, name)]
    except OSError as error:
        raise CorpusError(f"{name}: {(error.strerror or str(error)).lower()}") from error
    except UnicodeDecodeError as error:
        raise CorpusError(f"{name} is not UTF-8 text; save it as UTF-8") from error


def _normalize_cue(cue: Cue, source_name: str) -> Cue:
    """Collapse the whitespace of the text, and make the text and speaker encodable as UTF-8."""
    text = cue.text
    if text:
        limits.check_count(len(text), limits.MAX_CUE_CHARACTERS, "characters in a cue", source_name)
        text = _SURROGATE_PATTERN.sub("\ufffd", " ".join(text.split()))
    speaker = _SURROGATE_PATTERN.sub("\ufffd", cue.speaker) if cue.speaker else None
    if text == cue.text and speaker == cue.speaker:
        return cue
    return cue._replace(text=text, speaker=speaker)


def _format_spaced_text(cue: Cue) -> str:
    return ("" if cue.is_attached else " ") + (cue.text or "")


def _merge_words(cues: Iterable[Cue]) -> list[Cue]:
    """Merge each speaker's consecutive words into turns. Other cues are unchanged."""
    turns: list[list[Cue]] = []
    last_turn_by_track: dict[object, list[Cue]] = {}
    for cue in sorted(cues, key=lambda cue: cue.start):
        track = (cue.recording, cue.channel, cue.speaker)
        turn = last_turn_by_track.get(track)
        if turn and _continues_turn(cue, turn):
            turn.append(cue)
        else:
            last_turn_by_track[track] = [cue]
            turns.append(last_turn_by_track[track])
    return [
        turn[0]._replace(
            end=max(cue.end for cue in turn), text="".join(map(_format_spaced_text, turn)).strip()
        )
        for turn in turns
    ]


def _continues_turn(cue: Cue, turn: list[Cue]) -> bool:
    return (
        cue.is_word
        and turn[-1].is_word
        and cue.start - turn[-1].end <= _MAX_TURN_PAUSE_SECONDS
        and cue.end - turn[0].start <= _MAX_TURN_SECONDS
    )
