"""Detection of corpus problems that inflate scores or degrade a model."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intone.corpora.audio_stats import AudioStats
from intone.corpora.corpus import Clip
from intone.io.subsets import parse_subset_name

_DURATION_BINS_PER_CLASS = 5
_MIN_CLIPS_PER_DURATION_BIN = 8
# A feature leaks the label if it alone closes this fraction of the gap from chance to 100 UA.
_LEAKAGE_THRESHOLD_FRACTION = 0.4
_MIN_CLIPS_PER_CLASS = 5
_MAX_SUMMARY_ITEMS = 3


@dataclass(frozen=True)
class Finding:
    """One problem in a corpus.

    Attributes:
        kind: A stable identifier, such as "duplicate".
        message: A description with no final period.
        items: The affected clips, speakers or classes, if the problem has any.
    """

    kind: str
    message: str
    items: Sequence[str] = ()

    def format_summary(self) -> str:
        """Return the message and the first few items on one line."""
        if not self.items:
            return self.message
        summary = f"{self.message}: {'; '.join(self.items[:_MAX_SUMMARY_ITEMS])}"
        if len(self.items) > _MAX_SUMMARY_ITEMS:
            summary += f"; and {len(self.items) - _MAX_SUMMARY_ITEMS} more"
        return summary

    def to_dict(self) -> dict[str, Any]:
        """Serialize with the keys of `intone inspect --format json`."""
        return {"kind": self.kind, "message": self.message, "items": list(self.items)}


def find_corpus_problems(stats: AudioStats) -> list[Finding]:
    """Check a decoded corpus for bad audio, duplicates, speaker overlap and label leakage.

    Returns:
        One finding for each kind of problem that is present.
    """
    clips = stats.usable
    same_label_groups = []
    conflicting_groups = []
    for group in stats.duplicates:
        if len({clip.label for clip in group}) == 1:
            same_label_groups.append(" = ".join(clip.id for clip in group))
        else:
            conflicting_groups.append(" = ".join(f"{clip.id} ({clip.label})" for clip in group))
    class_sizes = Counter(clip.label for clip in clips if clip.label)
    rare_classes = [
        f"{label} ({size})" for label, size in class_sizes.items() if size < _MIN_CLIPS_PER_CLASS
    ]
    unreadable_clips = [f"{clip.id} ({cause})" for clip, cause in stats.unreadable.items()]

    itemized_findings = [
        Finding("unreadable", "Unreadable clips", unreadable_clips),
        Finding("silent", "Silent clips", [clip.id for clip in stats.silent]),
        Finding("damaged", "Truncated or damaged files", [clip.id for clip in stats.damaged]),
        Finding("duplicate", "Duplicate audio", same_label_groups),
        Finding(
            "conflicting-labels", "Duplicate audio with conflicting labels", conflicting_groups
        ),
        Finding(
            "speaker-in-two-splits",
            "Speakers in more than one split",
            _list_speakers_in_multiple_splits(clips),
        ),
        Finding(
            "rare-class", f"Classes with fewer than {_MIN_CLIPS_PER_CLASS} clips", rare_classes
        ),
    ]
    findings = [finding for finding in itemized_findings if finding.items]
    if unknown_count := sum(clip.speaker is None for clip in clips):
        message = (
            f"Speakers are unknown for {unknown_count} clips, so training and test data may share "
            "speakers. Add a speaker column or use --speaker-pattern"
        )
        findings.append(Finding("unknown-speakers", message))
    findings.extend(_find_label_leakage(stats))
    return findings


def _list_speakers_in_multiple_splits(clips: Sequence[Clip]) -> list[str]:
    subsets_by_speaker = defaultdict(set)
    for clip in clips:
        split = clip.get_value("split")
        if clip.speaker and split:
            subsets_by_speaker[clip.speaker].add(parse_subset_name(split) or split)
    return [
        f"{speaker} ({', '.join(sorted(subsets))})"
        for speaker, subsets in subsets_by_speaker.items()
        if len(subsets) > 1
    ]


def _find_label_leakage(stats: AudioStats) -> Iterator[Finding]:
    """Yield a finding for each of speaker, length and corpus that predicts the label."""
    clips = [clip for clip in stats.usable if clip.label]
    labels = [str(clip.label) for clip in clips]
    class_count = len(set(labels))
    if class_count < 2:
        return
    durations = [stats.durations[clip] for clip in clips]
    bin_count = min(
        _DURATION_BINS_PER_CLASS * class_count, max(2, len(clips) // _MIN_CLIPS_PER_DURATION_BIN)
    )
    bin_edges = np.quantile(durations, np.arange(1, bin_count) / bin_count)
    features: dict[str, Sequence[Hashable]] = {
        "speaker": [clip.speaker for clip in clips],
        "length": np.searchsorted(bin_edges, durations).tolist(),
        "corpus": [clip.corpus for clip in clips],
    }
    chance_ua = 1 / class_count
    for name, values in features.items():
        ua = _compute_leave_one_out_ua(values, labels)
        if ua > chance_ua + _LEAKAGE_THRESHOLD_FRACTION * (1 - chance_ua):
            yield Finding(
                f"label-by-{name}",
                f"Label leakage: the clip's {name} alone predicts its label with "
                f"{100 * ua:.0f} UA (chance is {100 * chance_ua:.0f})",
            )


def _compute_leave_one_out_ua(values: Sequence[Hashable], labels: Sequence[str]) -> float:
    """Return the UA of predicting each label from the other clips with the same feature value.

    The prediction is the maximum-likelihood class, and a tie counts as an error.
    """
    class_sizes = Counter(labels)
    label_counts_by_value: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for value, label in zip(values, labels, strict=True):
        label_counts_by_value[value][label] += 1
    recall_sum = 0.0
    for label_counts in label_counts_by_value.values():
        likelihoods = {label: count / class_sizes[label] for label, count in label_counts.items()}
        for label, count in label_counts.items():
            other_likelihoods = [likelihoods[other] for other in likelihoods if other != label]
            leave_one_out_likelihood = (count - 1) / class_sizes[label]
            if leave_one_out_likelihood > max(other_likelihoods, default=0):
                recall_sum += likelihoods[label]
    return recall_sum / len(class_sizes)
