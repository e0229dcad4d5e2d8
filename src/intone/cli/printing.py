"""Helpers for the commands that print results about a corpus."""

import json

from typer import Exit

from intone.cli import options


def parse_group_columns(by: list[str] | None) -> list[str]:
    """Return the normalized column names in the values of `--by`."""
    from intone.io.tables import normalize_column_name

    return [normalize_column_name(name) for name in options.split_comma_separated(by)]


def print_json(value: object) -> None:
    """Print `value` to standard output as indented JSON."""
    print(json.dumps(value, indent=2))


def exit_unless_main_process() -> None:
    """Under `accelerate launch`, only the main process prints results."""
    from intone.training.distributed import is_follower

    if is_follower():
        raise Exit
