"""Renaming, merging and dropping of the classes of clips."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from intone.corpora.corpus import Clip
from intone.errors import CorpusError
from intone.labels import normalize_label, standardize_label


def merge_label_synonyms(clips: Sequence[Clip]) -> list[Clip]:
    """Merge labels that name the same emotion, such as "angry" and "anger", in pooled corpora.

    A label that has no synonym among `clips` is unchanged.
    """
    labels = _collect_labels(clips)
    synonym_counts = Counter(map(standardize_label, labels))
    mapping = {
        label: standardize_label(label)
        for label in labels
        if synonym_counts[standardize_label(label)] > 1
    }
    if not mapping:
        return list(clips)
    return [_relabel_clip(clip, mapping) for clip in clips]


def relabel_clips(
    clips: Sequence[Clip], label_map: Mapping[str, str | None], kept_labels: Sequence[str]
) -> list[Clip]:
    """Rename and filter the labels and votes of clips.

    Args:
        clips: The clips to relabel.
        label_map: The new name of each class to rename. None or "" drops the class.
        kept_labels: The classes to keep, after `label_map` is applied. Empty keeps all.

    Returns:
        The relabeled clips, without those whose label was dropped.

    Raises:
        CorpusError: If a class in `label_map` or `kept_labels` does not occur in `clips`.
    """
    if not label_map and not kept_labels:
        return list(clips)
    original_labels = sorted(_collect_labels(clips))
    mapping: dict[str, str | None] = {label: label for label in original_labels}
    for old_name, new_name in label_map.items():
        for label in _find_matching_labels(old_name, original_labels):
            mapping[label] = normalize_label(new_name or "") or None
    if kept_labels:
        mapped_labels = sorted({label for label in mapping.values() if label})
        selected_labels = {
            label for name in kept_labels for label in _find_matching_labels(name, mapped_labels)
        }
        mapping = {old: new if new in selected_labels else None for old, new in mapping.items()}
    return [_relabel_clip(clip, mapping) for clip in clips if not clip.label or mapping[clip.label]]


def _collect_labels(clips: Sequence[Clip]) -> set[str]:
    return {label for clip in clips for label in (clip.label, *clip.votes) if label}


def _find_matching_labels(name: str, labels: Sequence[str]) -> list[str]:
    """Return the exact match of `name` in `labels`, or else its synonyms."""
    if normalize_label(name) in labels:
        return [normalize_label(name)]
    synonyms = [label for label in labels if standardize_label(label) == standardize_label(name)]
    if not synonyms:
        raise CorpusError(f"no clip has the label {name!r}; the labels are {', '.join(labels)}")
    return synonyms


def _relabel_clip(clip: Clip, mapping: Mapping[str, str | None]) -> Clip:
    votes: dict[str, float] = {}
    for old_label, fraction in clip.votes.items():
        if new_label := mapping.get(old_label, old_label):
            votes[new_label] = votes.get(new_label, 0.0) + fraction
    total = sum(votes.values())
    return replace(
        clip,
        label=mapping.get(clip.label, clip.label) if clip.label else None,
        votes={label: fraction / total for label, fraction in votes.items()},
    )
