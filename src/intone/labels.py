"""The seven standard emotion labels, and label normalization."""

import unicodedata
from collections.abc import Sequence

from intone.utils.filesystem import escape_surrogates

EMOTIONS = ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise")

_ALIASES_BY_EMOTION = {
    "anger": ("angry", "ang"),
    "disgust": ("disgusted", "dis"),
    "fear": ("fearful", "afraid", "fea"),
    "joy": ("happy", "happiness", "joyful", "hap"),
    "neutral": ("neu",),
    "sadness": ("sad",),
    "surprise": ("surprised", "sur"),
}
_EMOTION_BY_ALIAS = {
    alias: emotion for emotion, aliases in _ALIASES_BY_EMOTION.items() for alias in aliases
}


def normalize_label(text: str) -> str:
    """Return `text` in lowercase and Unicode NFC, with whitespace stripped and collapsed."""
    return " ".join(unicodedata.normalize("NFC", escape_surrogates(text)).lower().split())


def standardize_label(text: str) -> str:
    """Normalize `text`, then map an alias such as "happy" to its name in EMOTIONS."""
    label = normalize_label(text)
    return _EMOTION_BY_ALIAS.get(label, label)


def find_label(text: str, labels: Sequence[str]) -> str | None:
    """Return the element of `labels` that `text` refers to, or None.

    An exact match of the normalized `text` takes precedence over a match through an alias.
    """
    label_by_name = {standardize_label(label): label for label in labels}
    label_by_name |= {label: label for label in labels}
    normalized = normalize_label(text)
    if normalized in label_by_name:
        return label_by_name[normalized]
    return label_by_name.get(standardize_label(text))
