"""Selection and grouping of test clips."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from benchmarks.common.data import DataDirectory
from intone.corpora import Clip


def load_test_clips(data: DataDirectory, corpus_name: str) -> list[Clip]:
    """Return the clips of a test corpus: fold 1 of CREMA-D, and all of any other.

    EmoSpeech's "calm" is relabeled "neutral", which it corresponds to in other corpora.
    """
    clips = list(data.load_corpora(corpus_name).clips)
    if corpus_name == "crema-d":
        return [clip for clip in clips if data.is_test_clip(clip)]
    if corpus_name == "emospeech":
        return [replace(clip, label="neutral") if clip.label == "calm" else clip for clip in clips]
    return clips


def group_by_speaker(clips: Iterable[Clip]) -> dict[str, list[Clip]]:
    """Return the clips of each speaker, with speakers in order of first occurrence."""
    clips_by_speaker = defaultdict(list)
    for clip in clips:
        clips_by_speaker[str(clip.speaker)].append(clip)
    return dict(clips_by_speaker)
