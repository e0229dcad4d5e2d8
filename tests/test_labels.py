"""Label normalization."""

import pytest

from intone.labels import find_label, normalize_label, standardize_label


def test_normalize_label_unifies_case_whitespace_and_unicode_form():
    assert normalize_label("  Muy\tALEGRI\u0301A ") == "muy alegría"


@pytest.mark.parametrize(("text", "expected"), [(" Happy", "joy"), ("Bored", "bored")])
def test_standardize_label_maps_only_known_aliases(text, expected):
    assert standardize_label(text) == expected


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("joy", ["happy", "sad"], "happy"),
        ("Happy", ["happy", "joy"], "happy"),
        ("joy", ["joy", "happy"], "joy"),
        ("fear", ["happy", "sad"], None),
    ],
)
def test_find_label_prefers_exact_match_to_alias(text, labels, expected):
    assert find_label(text, labels) == expected
