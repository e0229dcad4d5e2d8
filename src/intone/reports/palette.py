"""The color-blind-safe palette of plots and pages, based on Okabe and Ito's."""

from collections.abc import Sequence
from itertools import cycle

from intone.labels import standardize_label

_EMOTION_COLORS = {
    "sadness": "#0072b2",
    "joy": "#e69f00",
    "disgust": "#009e73",
    "anger": "#d55e00",
    "fear": "#cc79a7",
    "surprise": "#56b4e9",
    "neutral": "#999999",
}
SERIES_COLORS = (*_EMOTION_COLORS.values(), "#f0e442", "#332288", "#882255", "#117733", "#000000")


def get_label_colors(labels: Sequence[str]) -> dict[str, str]:
    """Return each label's hex color: fixed for a standard emotion, otherwise an unused one."""
    fixed_colors = {label: _EMOTION_COLORS.get(standardize_label(label)) for label in labels}
    unused_colors = cycle([color for color in SERIES_COLORS if color not in fixed_colors.values()])
    return {label: color or next(unused_colors) for label, color in fixed_colors.items()}
