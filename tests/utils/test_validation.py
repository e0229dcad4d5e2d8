"""Argument checks and optional-dependency errors."""

from pathlib import Path

import numpy as np
import pytest

from intone import UsageError
from intone.utils import validation


@pytest.mark.parametrize(
    ("check", "valid_value", "invalid_value", "type_description"),
    [
        (validation.check_path, Path("a"), 5, "a path"),
        (validation.check_string, "a", b"a", "a string"),
        (validation.check_number, np.float32(0.5), "0.5", "a number"),
        (validation.check_integer, np.int64(2), 2.5, "an integer"),
        (validation.check_iterable, range(2), 2, "a list or other iterable"),
        (validation.check_mapping, {"a": 1}, ["a"], "a dictionary"),
    ],
)
def test_type_check_names_argument_type_and_value(
    check, valid_value, invalid_value, type_description
):
    with pytest.raises(UsageError) as error_info:
        check(first=valid_value, second=invalid_value)
    assert str(error_info.value) == f"second must be {type_description}, not {invalid_value!r}"


def test_type_check_accepts_none_only_if_optional():
    validation.check_path(optional=True, out=None)
    with pytest.raises(UsageError, match="out must be a path, not None"):
        validation.check_path(out=None)


def test_check_keywords_lists_valid_options():
    validation.check_keywords(["seed"], ["seed", "folds"])
    with pytest.raises(UsageError, match="unknown option 'sed'; valid options are seed, folds"):
        validation.check_keywords(["sed"], iter(["seed", "folds"]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [(None, []), (" a, b,,", ["a", "b"]), (["a,b", 3], ["a,b", "3"]), (np.arange(2), ["0", "1"])],
)
def test_to_name_list_accepts_string_or_iterable(values, expected):
    assert validation.to_name_list("by", values) == expected


def test_to_name_list_rejects_scalar():
    with pytest.raises(UsageError, match="by must be a list or a string, not 3"):
        validation.to_name_list("by", 3)


def test_to_path_list_accepts_one_or_many_paths():
    assert validation.to_path_list("a.wav") == ["a.wav"]
    assert validation.to_path_list(iter([Path("a.wav"), "./b.wav"])) == ["a.wav", "./b.wav"]
    with pytest.raises(UsageError, match="must be a path, not 3"):
        validation.to_path_list(["a.wav", 3])


def test_require_extra_names_extra_and_missing_module():
    with (
        pytest.raises(UsageError, match=r"\[train\] extra \(torch is not installed\)"),
        validation.require_extra("train"),
    ):
        raise ModuleNotFoundError(name="torch")
