"""Generate the tables in the docs from results/. Usage: python -m benchmarks.tables

A table is written between two `<!-- table NAME -->` comments.
"""

import re

from benchmarks.common.results import RESULTS_DIRECTORY
from benchmarks.tables import bundled, components, research, speed, validation
from intone.reports.markdown import format_markdown_table

REPOSITORY_ROOT = RESULTS_DIRECTORY.parent
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
ROW_BUILDERS = (
    bundled.ROW_BUILDERS
    | components.ROW_BUILDERS
    | research.ROW_BUILDERS
    | speed.ROW_BUILDERS
    | validation.ROW_BUILDERS
)
TABLE_PATTERN = re.compile(r"(?P<marker><!-- table (?P<name>\w+) -->\n).*?(?P=marker)", re.DOTALL)


def regenerate_tables(markdown: str) -> str:
    """Return `markdown` with every marked table rebuilt from results/."""
    return TABLE_PATTERN.sub(_render_table, markdown)


def _render_table(match: re.Match[str]) -> str:
    build_rows = ROW_BUILDERS[match["name"]]
    table = format_markdown_table(list(build_rows()))
    return f"{match['marker']}\n{table}\n\n{match['marker']}"
