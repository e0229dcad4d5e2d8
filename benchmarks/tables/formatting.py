"""Display names and number formats shared by the tables."""

from collections.abc import Iterator

from intone.reports.tables import format_percent

# The header, then the body rows.
type Rows = Iterator[list[str]]

CORPUS_TITLES = {
    "crema-d": "CREMA-D",
    "emodb": "EmoDB",
    "mesd": "MESD",
    "jl-corpus": "JL",
    "banglaser": "BanglaSER",
    "ravdess": "RAVDESS",
    "nemo": "nEMO",
}
TEST_SET_TITLES = {
    "ravdess": "RAVDESS",
    "nemo": "nEMO",
    "emospeech": "EmoSpeech",
    "crema-d": "CREMA-D fold 1",
}


def format_ua_with_interval(scores: dict) -> str:
    """Format `scores["ua"]` and its confidence interval, in percent."""
    low, high = scores["intervals"]["ua"]
    return f"{format_percent(scores['ua'])} ({format_percent(low)} to {format_percent(high)})"


def format_integer_percent(fraction: float | None) -> str:
    """Format `fraction` in percent with no decimals, or None as an empty cell."""
    return "" if fraction is None else f"{100 * fraction:.0f}"
