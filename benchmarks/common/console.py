"""Console output of the benchmarks and the model-building tools."""

import logging

from intone.utils.progress import enable_progress_bars


def enable_console_output() -> None:
    """Show Intone's progress bars and INFO messages on standard error."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("intone").setLevel(logging.INFO)
    enable_progress_bars()
