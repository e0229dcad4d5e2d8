"""The names of a corpus's training, validation and test sets."""

SUBSET_ALIASES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "devel", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}


def parse_subset_name(value: str) -> str | None:
    """Map a split value such as "dev" to "train", "validation" or "test"; None if unknown."""
    name = value.lower().rstrip("0123456789 _-")  # MSP-Podcast has Test1 and Test2.
    return next((subset for subset, aliases in SUBSET_ALIASES.items() if name in aliases), None)
