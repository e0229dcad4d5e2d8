"""The `intone` command: subcommand registration and exit statuses.

Each subcommand imports its dependencies when it runs, so that `intone --help` starts quickly.
"""

import io
import logging
import os
import sys
from typing import Annotated

import typer

import intone
from intone.cli import adapt, convert, evaluate, predict, review, serve, stream, train
from intone.cli.help import register_command
from intone.cli.logs import configure_logging
from intone.errors import IntoneError, UsageError
from intone.utils.progress import enable_progress_bars

logger = logging.getLogger(__name__)

_EXIT_FAILURE = 1
_EXIT_USAGE_ERROR = 2
_COMMANDS = (
    predict.predict,
    review.review,
    adapt.label,
    adapt.adapt,
    predict.models,
    predict.embed,
    predict.enroll,
    predict.features,
    train.inspect,
    train.train,
    evaluate.evaluate,
    evaluate.compare,
    train.recipes,
    convert.convert,
    convert.export,
    stream.stream,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Run `intone COMMAND --help` for a command's options and examples.",
)
for command in _COMMANDS:
    register_command(app, command)
register_command(app, serve.serve, options_from_environment=True)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"intone {intone.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", description="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Recognize emotion in speech, and train models on your own recordings."""


def _configure_output_encoding() -> None:
    """Write UTF-8 to files and pipes, where Windows would use the system code page."""
    for file in (sys.stdout, sys.stderr):
        if isinstance(file, io.TextIOWrapper):
            file.reconfigure(encoding=None if file.isatty() else "utf-8", errors="backslashreplace")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line.

    Args:
        arguments: The arguments after the program name. Defaults to `sys.argv[1:]`.

    Raises:
        SystemExit: Always. The status is 0 on success, 1 if any input failed, and 2 for a
            usage error.
    """
    _configure_output_encoding()
    configure_logging()
    enable_progress_bars()
    try:
        app(arguments, prog_name="intone")
    except IntoneError as error:
        logger.debug("the error's traceback:", exc_info=True)
        logger.error("%s", error)
        sys.exit(_EXIT_USAGE_ERROR if isinstance(error, UsageError) else _EXIT_FAILURE)
    except OSError as error:
        path_prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        logger.error("%s%s", path_prefix, error.strerror or error)
        sys.exit(_EXIT_FAILURE)
