"""Options that control how a corpus is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypedDict

from intone.utils.validation import check_keywords, check_mapping, check_string, to_name_list


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as keyword arguments. None selects a field's default."""

    columns: Mapping[str, str | Sequence[str] | None] | None
    speaker_pattern: str | None
    label_map: Mapping[Any, str | None] | None  # Keys are converted to strings.
    labels: str | Iterable[str | int] | None
    where: Mapping[str, object] | None
    ratings: str | Iterable[str] | None


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading, filtering and relabeling a corpus.

    Attributes:
        columns: A table's column name for each role, such as {"label": "Mood"}. An empty name
            disables the role.
        speaker_pattern: A regular expression whose first group is the speaker ID. It is searched
            for in the file name, or in the whole path if it contains "/".
        label_map: The new name of each class to rename. None or "" drops the class.
        labels: The classes to keep, after `label_map` is applied. Empty keeps all.
        where: For each column, the comma-separated values of the clips to keep. A key that ends
            in "!" excludes those clips instead.
        ratings: The numeric columns to use as regression targets. Empty detects them.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    speaker_pattern: str | None = None
    label_map: Mapping[str, str | None] = field(default_factory=dict)
    labels: Sequence[str] = ()
    where: Mapping[str, str] = field(default_factory=dict)
    ratings: Sequence[str] = ()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate and normalize the keyword arguments that `ReadKeywords` describes.

        Raises:
            UsageError: If a keyword is unknown or has the wrong type.
        """
        check_keywords(keywords, [option.name for option in fields(cls)])
        values = {name: value for name, value in keywords.items() if value is not None}
        check_string(speaker_pattern=values.get("speaker_pattern", ""))
        for name in values.keys() & {"columns", "label_map", "where"}:
            check_mapping(**{name: values[name]})
            values[name] = {str(key): _format_value(value) for key, value in values[name].items()}
        for name in values.keys() & {"labels", "ratings"}:
            values[name] = to_name_list(name, values[name])
        return cls(**values)


def _format_value(value: object) -> str:
    """Convert a Python value to its command-line form."""
    if value is None:
        return ""
    if isinstance(value, list | tuple | set):
        return ",".join(map(str, value))
    return str(value)
