"""HTML tables for the `_repr_html_` methods that notebooks call."""

from collections.abc import Iterable, Sequence
from html import escape


def render_html_table(rows: Sequence[Iterable[object]], caption: str) -> str:
    """Render a table as an HTML fragment, with the caption and every cell escaped.

    Args:
        rows: The header row, then the body rows. A cell that is None is left empty.
        caption: Text of the table's caption.
    """
    header, *body = rows
    body_html = "".join(_render_row(row, "td") for row in body)
    return (
        f"<table><caption>{escape(caption)}</caption>"
        f"<thead>{_render_row(header, 'th')}</thead><tbody>{body_html}</tbody></table>"
    )


def _render_row(cells: Iterable[object], tag: str) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"
