"""Format tables as LaTeX, for the booktabs package."""

from collections.abc import Mapping, Sequence

from intone.utils.progress import escape_control_characters

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be parsed as arguments of the preceding \\.
        "[": "{[}",
        "*": "{*}",
    }
)


def format_latex_tables(tables: Mapping[str, Sequence[Sequence[object]]], note: str) -> str:
    """Return the content of tables.tex.

    Args:
        tables: The rows of each table, header first, by title.
        note: Appended to every caption, so that a copied table still states its protocol.
    """
    blocks = ["% Requires \\usepackage{booktabs}\n"]
    for title, (header, *body) in tables.items():
        caption = _escape_latex(f"{title}. {note}")
        column_alignments = "l" + "r" * (len(header) - 1)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{column_alignments}}}",
            r"\toprule",
            _format_row(header),
            r"\midrule",
            *map(_format_row, body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def _format_row(cells: Sequence[object]) -> str:
    return " & ".join(map(_escape_latex, cells)) + r" \\"


def _escape_latex(cell: object) -> str:
    return escape_control_characters(cell).translate(_ESCAPES)
