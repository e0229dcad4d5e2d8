"""Record a model's training data, and detect its overlap with test data.

A model stores only 64-bit hashes of its training clips and speaker names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from intone.corpora import Clip, Source
from intone.corpora.audio_stats import AudioStats, compute_digest64
from intone.corpora.readers import KNOWN_CORPUS_NAMES
from intone.corpora.speaker_overlap import SpeakerOverlap, compute_speaker_overlap
from intone.models import ModelConfig
from intone.models.provenance import read_training_hashes, write_training_hashes


@dataclass(frozen=True)
class TrainingOverlap:
    """What is known about a saved model's exposure to test data.

    Attributes:
        speaker_overlap: The category for the protocol.
        detail: An explanation of `speaker_overlap`, if one is needed.
        is_detected: Whether it was trained on a test clip or speaker; None if its training data
            is unknown.
        notes: Messages for the user.
    """

    speaker_overlap: SpeakerOverlap
    detail: str
    is_detected: bool | None
    notes: Sequence[str] = ()


def assess_training_overlap(
    digests: Mapping[Clip, int], directory: Path, config: ModelConfig
) -> TrainingOverlap:
    """Compare the test clips, the keys of `digests`, with the model's record of its training."""
    training_clips, training_speakers = find_training_overlap(digests, directory)
    if training_clips:
        detail = f"the model was trained on {len(training_clips)} of these clips"
        note = (
            f"The model was trained on {len(training_clips)} of these {len(digests)} "
            "clips, so the scores overestimate its accuracy on new recordings"
        )
        return TrainingOverlap(SpeakerOverlap.SHARED, detail, True, [note])
    if training_speakers:
        detail = f"{len(training_speakers)} speaker names occur in the training data"
        return TrainingOverlap(SpeakerOverlap.SHARED, detail, True)
    if config.source:
        note = (
            f"The training data of {config.source['checkpoint']} is unknown. The scores "
            "overestimate its accuracy if it includes these clips or speakers"
        )
        return TrainingOverlap(SpeakerOverlap.UNVERIFIED, "training data unknown", None, [note])
    # Only public corpora have fixed speaker IDs.
    has_reliable_ids = all(clip.corpus in KNOWN_CORPUS_NAMES for clip in digests) and all(
        source.get("credit") for source in config.training_data
    )
    speaker_overlap = compute_speaker_overlap(
        [([], [clip.speaker for clip in digests])], reliable_ids=has_reliable_ids
    )
    return TrainingOverlap(speaker_overlap, "", False)


def format_license_terms(sources: Sequence[Source]) -> str:
    """Return the terms of use of a model that is trained on `sources`."""
    non_commercial_names = [source.name for source in sources if source.commercial_use is False]
    if non_commercial_names:
        return f"Non-commercial use only, under the terms of {', '.join(non_commercial_names)}."
    return "The terms of its training data and of any pretrained encoder apply."


def describe_training_data(
    sources: Sequence[Source], clips: Sequence[Clip], stats: AudioStats
) -> list[dict[str, Any]]:
    """Return the "training_data" entries of model.json: one for each source that has clips."""
    entries = []
    for source in sources:
        source_clips = [clip for clip in clips if clip.corpus == source.name]
        if not source_clips:
            continue
        speakers = {clip.speaker for clip in source_clips}
        total_seconds = sum(stats.durations[clip] for clip in source_clips)
        entries.append(
            {
                **source.to_dict(),
                "clips": len(source_clips),
                "hours": round(total_seconds / 3600, 2),
                "speakers": None if None in speakers else len(speakers),
            }
        )
    return entries


def record_training_hashes(clips: Sequence[Clip], stats: AudioStats, directory: Path) -> None:
    """Write the hashes of `clips` and their speaker names to the model in `directory`."""
    hashes: set[int] = set()
    for clip in clips:
        hashes.update(_list_clip_hashes(clip, stats.digests[clip]))
        if clip.speaker:
            hashes.add(_hash_speaker_name(clip))
    write_training_hashes(hashes, directory)


def find_training_overlap(
    digests: Mapping[Clip, int], directory: Path
) -> tuple[list[Clip], set[str]]:
    """Find the clips and speakers that a model was trained on.

    Args:
        digests: The audio digest of each clip to look up.
        directory: The model directory.

    Returns:
        The clips, and the speaker names, that occur in the model's training data.
    """
    training_hashes = read_training_hashes(directory)
    overlapping_clips = []
    for clip, digest in digests.items():
        # A clip of a public corpus may be re-encoded and listed in a table under its file name.
        name_hashes = [_hash_clip_name(corpus, clip.path.stem) for corpus in KNOWN_CORPUS_NAMES]
        if not training_hashes.isdisjoint([*_list_clip_hashes(clip, digest), *name_hashes]):
            overlapping_clips.append(clip)
    overlapping_speakers = {
        clip.speaker
        for clip in digests
        if clip.speaker and _hash_speaker_name(clip) in training_hashes
    }
    return overlapping_clips, overlapping_speakers


def _list_clip_hashes(clip: Clip, audio_digest: int) -> list[int]:
    """Return the audio digest, plus a name hash for public corpora, whose copies vary in codec."""
    hashes = [audio_digest]
    if clip.corpus in KNOWN_CORPUS_NAMES:
        hashes.append(_hash_clip_name(clip.corpus, clip.id))
    return hashes


def _hash_clip_name(corpus_name: str, clip_name: str) -> int:
    return compute_digest64(f"clip {corpus_name} {clip_name}".encode(errors="replace"))


def _hash_speaker_name(clip: Clip) -> int:
    corpus_name = clip.corpus if clip.corpus in KNOWN_CORPUS_NAMES else ""
    speaker = str(clip.speaker).removeprefix(f"{clip.corpus}/")
    return compute_digest64(f"speaker {corpus_name} {speaker}".encode(errors="replace"))
