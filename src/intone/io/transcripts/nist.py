"""Readers of NIST's space-delimited formats: RTTM, CTM and STM."""

import re
from collections.abc import Callable
from pathlib import Path

from intone.errors import CorpusError
from intone.io.cells import parse_channel, parse_number
from intone.io.transcripts.cues import Cue, ReadRequest, resolve_channels, validate_times
from intone.io.transcripts.limits import iter_lines, limit_cues

_NUMBER_PATTERN = re.compile(r"-?[\d.,]++(?:e[-+]?\d+)?", re.IGNORECASE)
_MISSING_FIELDS = ("<na>", "na")
_PLACEHOLDER_FILE_IDS = ("<na>", "waveform")  # pyannote writes these for in-memory audio.
# A diarization model's first frame is centered on 0, so a turn can start slightly before 0.
_MIN_START_SECONDS = -0.5
_NON_SPEECH_TOKENS = ("<eps>", "<sil>", "<blank>", "<b>", "ignore_time_segment_in_scoring")
_NON_SPEECH_SPEAKERS = ("inter_segment_gap", "excluded_region")

# Converts a line's fields and location to a cue and its channel ID, or to None to skip the line.
type _LineParser = Callable[[list[str], str], tuple[Cue, str] | None]


def read_rttm(path: Path, request: ReadRequest) -> list[Cue]:
    """Read the speaker turns of an RTTM file."""
    return _read_records(path, request, _parse_rttm_line)


def read_ctm(path: Path, request: ReadRequest) -> list[Cue]:
    """Read the words of a CTM file."""
    return _read_records(path, request, _parse_ctm_line)


def read_stm(path: Path, request: ReadRequest) -> list[Cue]:
    """Read the utterances of an STM file."""
    return _read_records(path, request, _parse_stm_line)


def _read_records(path: Path, request: ReadRequest, parse_line: _LineParser) -> list[Cue]:
    parsed_lines = (
        parse_line(fields, f"{path}, line {line_number}")
        for line_number, line in iter_lines(path)
        if (fields := line.split()) and not fields[0].startswith(";;")
    )
    records = list(limit_cues(filter(None, parsed_lines), path))
    channel_ids = {
        channel_id for _, channel_id in records if channel_id.lower() not in _MISSING_FIELDS
    }
    if request.channel_mode == "mix" or (len(channel_ids) < 2 and request.channel_mode != "each"):
        return [cue for cue, _ in records]
    # The specification numbers channels from 1, but a file that contains channel 0 is zero-based.
    first_number = 0 if "0" in channel_ids else 1
    channels = {
        channel_id: parse_channel(channel_id, str(path)) - first_number * channel_id.isdecimal()
        for channel_id in channel_ids
    }
    cues = [cue._replace(channel=channels.get(channel_id)) for cue, channel_id in records]
    return resolve_channels(cues, request.channel_mode)


def _parse_rttm_line(fields: list[str], location: str) -> tuple[Cue, str] | None:
    if fields[0].upper() != "SPEAKER":
        return None
    # Recording and speaker names can contain spaces, so the two times anchor the other fields.
    for index in range(3, len(fields) - 4):
        if [_is_number(field) for field in fields[index : index + 4]] == [True, True, False, False]:
            break
    else:
        raise CorpusError(
            f"{location}: invalid RTTM line; "
            "expected SPEAKER file channel start duration <NA> <NA> speaker"
        )
    start = parse_number(fields[index], location)
    if start < _MIN_START_SECONDS:
        raise CorpusError(f"{location}: start ({start:g} s) is before the start of the recording")
    file_id = " ".join(fields[1 : index - 1])
    cue = Cue(
        start,
        start + parse_number(fields[index + 1], location),
        speaker=_parse_rttm_speaker(fields[index + 4 :]),
        recording="" if file_id.lower() in _PLACEHOLDER_FILE_IDS else file_id,
    )
    return validate_times(cue, location), fields[index - 1]


def _parse_rttm_speaker(fields: list[str]) -> str | None:
    """Return the speaker name, without the confidence and lookahead fields that may follow it."""
    # In "Speaker 2 <NA>", the integer is part of the name.
    is_numbered = len(fields) > 1 and fields[0].lower() == "speaker" and fields[1].isdecimal()
    name_length = max(len(fields) - 2, 2 if is_numbered else 1)
    while not all(field.upper() == "<NA>" or _is_number(field) for field in fields[name_length:]):
        name_length += 1
    name = " ".join(fields[:name_length])
    return None if name.upper() == "<NA>" else name


def _parse_ctm_line(fields: list[str], location: str) -> tuple[Cue, str] | None:
    if len(fields) < 5:
        raise CorpusError(
            f"{location}: invalid CTM line; expected file channel start duration word"
        )
    file_id, channel_id, start_text, duration_text, word = fields[:5]
    # The markers of alternative words, such as <ALT_BEGIN>, have "*" as their times.
    if start_text == "*" or word.lower() in _NON_SPEECH_TOKENS:
        return None
    start = parse_number(start_text, location)
    end = start + parse_number(duration_text, location)
    # The extended format appends a confidence, a token type and a speaker.
    has_speaker = len(fields) == 8 and fields[7].lower() not in (*_MISSING_FIELDS, "null")
    cue = Cue(start, end, word, fields[7] if has_speaker else None, recording=file_id, is_word=True)
    return validate_times(cue, location), channel_id


def _parse_stm_line(fields: list[str], location: str) -> tuple[Cue, str] | None:
    if len(fields) < 5:
        raise CorpusError(
            f"{location}: invalid STM line; expected file channel speaker start end words"
        )
    file_id, channel_id, speaker, start_text, end_text, *words = fields
    if words and words[0].startswith("<") and words[0].endswith(">"):
        del words[0]  # This is a list of subset labels, such as <o,f0,male>.
    spoken_words = [word for word in words if word.lower() not in _NON_SPEECH_TOKENS]
    if speaker.lower() in _NON_SPEECH_SPEAKERS or (words and not spoken_words):
        return None
    start = parse_number(start_text, location)
    end = parse_number(end_text, location)
    cue = Cue(start, end, " ".join(spoken_words), speaker, recording=file_id)
    return validate_times(cue, location), channel_id


def _is_number(field: str) -> bool:
    return _NUMBER_PATTERN.fullmatch(field) is not None
