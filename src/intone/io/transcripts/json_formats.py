"""Detection of a JSON transcript's format, by the keys that distinguish it."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from intone.errors import CorpusError
from intone.io.transcripts import assemblyai, aws, azure, deepgram, google, limits, whisper
from intone.io.transcripts.cues import (
    Cue,
    NoTranscriptError,
    ReadRequest,
    resolve_channels,
    validate_times,
)


class _JsonFormat(NamedTuple):
    name: str
    matches: Callable[[Any], bool]
    # The second argument is True for single words, and False for utterances, if there are both.
    parse: Callable[[Any, bool], Iterable[Cue]]


# The first format that matches applies.
_FORMATS = (
    _JsonFormat("Amazon Transcribe", aws.is_transcribe, aws.parse_transcribe),
    _JsonFormat("Amazon Call Analytics", aws.is_call_analytics, aws.parse_call_analytics),
    _JsonFormat("Deepgram", deepgram.is_response, deepgram.parse_response),
    _JsonFormat("AssemblyAI", assemblyai.is_response, assemblyai.parse_response),
    _JsonFormat("Google Speech-to-Text", google.is_response, google.parse_response),
    _JsonFormat("Azure Speech", azure.is_response, azure.parse_response),
    _JsonFormat("Whisper", whisper.is_output, whisper.parse_output),
)


def read_json(path: Path, request: ReadRequest) -> list[Cue]:
    """Read the words or utterances in a speech recognizer's JSON output."""
    document = _load_document(path)
    json_format = next((candidate for candidate in _FORMATS if candidate.matches(document)), None)
    if json_format is None:
        raise CorpusError(
            f"{path} is not the JSON of {', '.join(candidate.name for candidate in _FORMATS)}; "
            "expected segments with 'start', 'end' and 'text'"
        )
    prefix = f"{path} is not valid {json_format.name} JSON"
    try:
        parsed_cues = limits.limit_cues(json_format.parse(document, request.is_transcript), path)
        cues = [_validate_cue(cue, path) for cue in parsed_cues]
    except KeyError as error:
        raise CorpusError(f"{prefix}: an entry has no {error}") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise CorpusError(f"{prefix}: {error!s:.200}") from error
    if request.is_transcript and cues and all(cue.text is None for cue in cues):
        raise NoTranscriptError(f"{path} has segments, but none has a 'text'")
    return resolve_channels(cues, request.channel_mode)


def _load_document(path: Path) -> Any:
    limits.check_delimiter_count(path, b",:[{", limits.MAX_JSON_TOKEN_COUNT, "JSON tokens")
    text = path.read_text("utf-8-sig")
    try:
        return json.loads(text)
    except RecursionError as error:
        raise CorpusError(f"{path} is not a transcript: its JSON is nested too deeply") from error
    except ValueError as error:
        raise CorpusError(f"{path} is not valid JSON: {error}") from error


def _validate_cue(cue: Cue, path: Path) -> Cue:
    if not isinstance(cue.text, str | None):
        raise TypeError(f"text must be a string, not {type(cue.text).__name__}")
    if cue.channel is not None and cue.channel < 0:
        raise ValueError("a channel number is out of range")
    return validate_times(cue, path)
