"""Distinguishes a multichannel array from a batch of clips with the same shape."""

from intone.audio.input_forms import AudioLike, count_stacked_rows, open_audio
from intone.errors import AudioError
from intone.vad.crosstalk import create_segmenter, resolve_channel_assignment


def check_not_stacked_batch(audio: AudioLike, sample_rate: int | None) -> None:
    """Raise AudioError if the rows of an array may be separate clips rather than channels."""
    row_count = count_stacked_rows(audio)
    if row_count > 2 or (row_count == 2 and _has_different_speech_per_channel(audio, sample_rate)):
        raise AudioError(
            f"audio has {row_count} rows that look like a batch of clips, but embed takes one "
            'recording. For multichannel audio, pass channel="each", channel="mix" or a channel '
            "index; for a batch, call embed on each row"
        )


def _has_different_speech_per_channel(audio: AudioLike, sample_rate: int | None) -> bool:
    # Independent of `score`, which downmixes in "auto" mode if a speaker profile is bound.
    blocks = open_audio(audio, sample_rate).iter_blocks()
    utterances = resolve_channel_assignment(list(create_segmenter("auto").run(blocks)), None)
    return any(utterance.channel is not None for utterance in utterances)
