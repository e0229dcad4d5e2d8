"""The commands `intone label` and `intone adapt`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import intone
from intone.cli import options as o
from intone.reports.text import format_adaptation_result
from intone.server.settings import DEFAULT_HOST, DEFAULT_PORT, ServerSettings
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)


def label(
    paths: Annotated[
        list[str],
        Argument(
            metavar="INPUT", description="Audio files, directories, or tables of audio paths."
        ),
    ],
    output_path: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description="CSV file for the labels; an existing label table is resumed.",
        ),
    ],
    model: o.Model = "default",
    labels: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,...",
            description="Classes to offer. [default: the previous run's, or the model's]",
        ),
    ] = None,
    channel: o.Channel = "auto",
    columns: o.Columns = None,
    host: o.Host = DEFAULT_HOST,
    port: o.Port = DEFAULT_PORT,
    token: o.Token = None,
    allow_host: o.AllowHost = None,
    threads: o.Threads = None,
    device: o.Device = "cpu",
) -> None:
    """Label speech segments on a local web page.

    Active learning selects the segments, and every label is saved immediately. Run the same
    command again to resume.

    Examples:
        intone label calls/ -o labels.csv
        intone label calls/ -o labels.csv --labels calm,annoyed,furious
    """
    with require_extra("serve"):
        from intone.server.labeling import create_label_app
        from intone.server.runner import create_listener, format_server_url, run_server
    from intone.jobs.label import format_adapt_command, open_labeling_session

    settings = ServerSettings(
        host=host, token=token, allowed_hosts=o.split_comma_separated(allow_host)
    )
    # The port is bound first, so that a conflict is reported before the audio is scored.
    with (
        create_listener(host, port) as listener,
        open_labeling_session(
            paths,
            output_path,
            intone.load(model, threads=threads, device=device),
            labels=o.split_comma_separated(labels),
            channel=channel,
            column_roles=o.parse_column_roles(columns),
        ) as session,
    ):
        url = format_server_url(host, listener)
        logger.info("Labeling page: %s (Ctrl-C stops it; every label is already saved)", url)
        adapt_command = format_adapt_command(session.table.path, model)
        run_server(create_label_app(session, settings, adapt_command), settings, listener)
    logger.info("Next, run: %s", adapt_command)


def adapt(
    data: o.CorpusPaths,
    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="DIR", description="Directory for the adapted model.")
    ],
    model: o.Model = "default",
    overwrite: Annotated[
        bool, Option("--overwrite", description="Replace an existing model in DIR.")
    ] = False,
    output_format: o.Format = o.TableOrJson.table,
    threads: o.Threads = None,
    device: o.Device = "cpu",
    *,
    read_options: o.CorpusReading,
) -> None:
    """Adapt a model to a few labeled clips.

    Prints the held-out scores before and after adaptation.

    Examples:
        intone adapt labels.csv -o my-model
        intone adapt labels.csv -o my-model --model fast --format json
    """
    from intone.jobs.adapt import adapt_model

    result = adapt_model(
        data,
        output_directory,
        intone.load(model, threads=threads, device=device),
        read_options,
        overwrite=overwrite,
    )
    logger.info("Saved the model in %s; use it with --model %s", output_directory, output_directory)
    if output_format == o.TableOrJson.json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print(format_adaptation_result(result))
    if result.after.unreadable:
        raise Exit(1)
