"""Attach a user-supplied transcript to a scored recording."""

from dataclasses import replace

from intone.errors import AudioError, CorpusError
from intone.inference.pipeline import ScoredRecording
from intone.io.transcript_index import TranscriptIndex
from intone.io.transcripts.limits import MAX_RECORDING_WORD_COUNT, check_count
from intone.transcription.alignment import ALIGNMENT_TOLERANCE_SECONDS, align_words
from intone.vad.user_segments import check_span_times

# Narrow, because the words around a user-supplied segment belong to another speaker.
_USER_SEGMENT_TOLERANCE_SECONDS = 0.3
_MAX_UNALIGNED_FRACTION = 0.2  # some words always fall outside the detected speech


def align_transcript(scored: ScoredRecording, transcripts: TranscriptIndex) -> ScoredRecording:
    """Return `scored` with each word of its transcript assigned to the nearest segment.

    A segment with no speaker gets that of most of its words. A missing transcript, or one that
    does not match the speech, adds a warning.

    Raises:
        AudioError: If the transcript cannot be parsed, or most of it is past the recording's end.
    """
    try:
        words = transcripts.read_words(scored.name)
        word_count = sum(len((word.text or "").split()) for word in words or [])
        check_count(word_count, MAX_RECORDING_WORD_COUNT, "words for one recording", "it")
    except CorpusError as error:
        raise AudioError(f"cannot parse the transcript: {error}", scored.name) from error
    check_span_times(words, scored.duration, "transcript", scored.name)

    has_user_segments = scored.user_segments is not None
    tolerance_seconds = (
        _USER_SEGMENT_TOLERANCE_SECONDS if has_user_segments else ALIGNMENT_TOLERANCE_SECONDS
    )
    segments, unaligned_count = align_words(scored.segments, words or [], tolerance_seconds)
    scored_channels = {segment.channel for segment in segments} - {None}
    covers_all_speech = not has_user_segments and len(scored_channels) != 1

    warnings = list(scored.warnings)
    if words is None:
        warnings.append("no transcript found for this recording")
    if covers_all_speech and unaligned_count > _MAX_UNALIGNED_FRACTION * word_count:
        warnings.append(
            f"{unaligned_count} of {word_count} transcript words are more than "
            f"{tolerance_seconds:g} s from any speech segment"
        )
    return replace(scored, segments=segments, warnings=warnings)
