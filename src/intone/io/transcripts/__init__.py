"""The reader of transcripts and segments. Each format is one function that yields `Cue`s."""

from intone.io.transcripts.cues import NoTranscriptError
from intone.io.transcripts.registry import (
    TRANSCRIPT_SUFFIXES,
    get_format_suffix,
    read_segments,
    read_transcript,
)

__all__ = [
    "TRANSCRIPT_SUFFIXES",
    "NoTranscriptError",
    "get_format_suffix",
    "read_segments",
    "read_transcript",
]
