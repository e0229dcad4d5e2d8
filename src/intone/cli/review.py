"""`intone review`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import intone
from intone.cli import options

logger = logging.getLogger(__name__)


def review(
    paths: options.Recordings,
    output_directory: Annotated[
        Path,
        Option(
            "--out", "-o", metavar="DIR", description="Directory for review.csv and index.html."
        ),
    ],
    emotion: Annotated[
        str, Option("--for", metavar="EMOTION", description="Class to rank the calls by.")
    ] = "anger",
    model: options.Model = "default",
    channel: Annotated[
        str,
        Option(
            metavar="auto|mix|N",
            description="Channel to review in multichannel recordings, by 0-based index.",
        ),
    ] = "auto",
    track: options.Track = None,
    num_speakers: options.NumSpeakers = None,
    transcript: options.Transcript = None,
    transcribe: options.Transcribe = False,
    asr_model: options.AsrModel = None,
    language: options.Language = None,
    priors: options.Priors = None,
    no_speaker_baseline: options.NoSpeakerBaseline = False,
    embed_audio: Annotated[
        bool, Option("--embed-audio", description="Embed the top episodes' audio in the page.")
    ] = False,
    overwrite: options.Overwrite = False,
    incremental: options.Incremental = False,
    columns: options.Columns = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Rank calls by sustained episodes of an emotion.

    Writes the ranking as a table, and as a page that plays each episode. Recordings that a
    browser cannot play are copied to DIR/playback. Repeat an interrupted command to resume it.

    Examples:
        intone review calls/ -o review --incremental
        intone review calls.csv --for sadness --channel 1 --embed-audio -o review
    """
    from intone.jobs.review import review_recordings
    from intone.reports.review import PAGE_FILE, TABLE_FILE, format_review_summary

    ranking = review_recordings(
        paths,
        output_directory,
        intone.load(model, threads=threads, device=device),
        emotion=emotion,
        channel=channel,
        track=track,
        priors=options.join_comma_separated(priors),
        speaker_baseline=not no_speaker_baseline,
        overwrite=overwrite,
        incremental=incremental,
        embed_audio=embed_audio,
        columns=options.parse_column_roles(columns),
        num_speakers=num_speakers,
        transcript=transcript,
        transcribe=transcribe,
        asr_model=asr_model,
        language=language,
    )
    failure_count = sum(1 for entry in ranking if entry.error)
    if failure_count < len(ranking):
        print(format_review_summary(ranking))
        logger.info(
            "Wrote %s; open %s to listen",
            output_directory / TABLE_FILE,
            output_directory / PAGE_FILE,
        )
    raise Exit(1 if failure_count else 0)
