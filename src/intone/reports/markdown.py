"""Format tables as GitHub Flavored Markdown."""

import re
from collections.abc import Sequence

from intone.utils.progress import escape_control_characters

# An underscore inside a word does not start emphasis, so it needs no escape.
_SPECIAL_CHARACTER = re.compile(r"[\\`*|<>&\[\]]|(?<!\w)_|_(?!\w)")


def format_markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows`, header first, with every column but the first aligned right."""
    header, *body = ([escape_markdown(cell) for cell in row] for row in rows)
    delimiter_row = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiter_row, *body))


def escape_markdown(text: str) -> str:
    """Escape Markdown, HTML and control characters, so that `text` is rendered literally."""
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", escape_control_characters(text))
