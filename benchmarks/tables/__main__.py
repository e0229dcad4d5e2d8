"""Rewrite the generated tables in README.md and docs/."""

from benchmarks.tables import PAGE_PATHS, regenerate_tables
from intone.utils.filesystem import write_text

for path in PAGE_PATHS:
    write_text(path, regenerate_tables(path.read_text("utf-8")))
