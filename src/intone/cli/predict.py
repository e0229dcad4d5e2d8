"""The commands `predict`, `embed`, `features`, `enroll` and `models`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from intone.cli import options

PredictFormat = StrEnum(
    "PredictFormat", "table json jsonl csv textgrid elan audacity vtt rttm parquet"
)
EmbedFormat = StrEnum("EmbedFormat", "npz parquet csv json jsonl")
FeaturesFormat = StrEnum("FeaturesFormat", "csv json jsonl")
RowKind = StrEnum("RowKind", "files segments triage")

OutputFile = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", description="Output file. [default: standard output]"),
]


def predict(
    paths: options.Recordings,
    model: options.Model = "default",
    output_format: Annotated[
        PredictFormat | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            case_sensitive=False,
            description=f"Output format: {', '.join(PredictFormat)}. "
            "[default: from the extension of -o, else table]",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE|DIR",
            description="Output file, or a directory for formats with one file per recording. "
            "[default: standard output]",
        ),
    ] = None,
    rows: Annotated[
        RowKind,
        Option(
            metavar="files|segments|triage",
            description="One row per file or per segment. triage has one row per channel and "
            "speaker, with each emotion's share of the speech and its peak score.",
        ),
    ] = RowKind.files,
    channel: options.Channel = "auto",
    track: options.Track = None,
    encoding: options.Encoding = None,
    sample_rate: Annotated[
        int | None,
        Option(
            metavar="HZ",
            description="Sample rate of raw PCM input. "
            "[default: 8000 for mulaw and alaw, else 16000]",
        ),
    ] = None,
    channels: Annotated[
        int,
        Option(ge=1, metavar="N", description="Number of interleaved channels in raw PCM input."),
    ] = 1,
    segments: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            description="Score the segments in this file: a table, RTTM, TextGrid, EAF, "
            "Audacity labels or any transcript.",
        ),
    ] = None,
    diarize: Annotated[
        bool, Option("--diarize", description="Run speaker diarization (who spoke when).")
    ] = False,
    num_speakers: options.NumSpeakers = None,
    transcript: options.Transcript = None,
    transcribe: options.Transcribe = False,
    asr_model: options.AsrModel = None,
    language: options.Language = None,
    min_confidence: options.MinConfidence = 0.0,
    threshold: options.Threshold = None,
    speaker: options.Speaker = None,
    priors: options.Priors = None,
    no_speaker_baseline: options.NoSpeakerBaseline = False,
    plot: Annotated[
        Path | None,
        Option(metavar="IMAGE|DIR", description="Plot the spectrogram, attention and timeline."),
    ] = None,
    overwrite: options.Overwrite = False,
    incremental: options.Incremental = False,
    columns: options.Columns = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", description="Dask scheduler address, to score on its cluster."),
    ] = None,
) -> None:
    """Predict the emotion in recordings.

    With -o FILE, rerun an interrupted command to resume it.

    Examples:
        intone predict call.m4a
        intone predict calls/ -o results.csv --incremental
        cat call.wav | intone predict - --diarize -f jsonl
    """
    from intone.jobs.predict import predict_recordings

    succeeded = predict_recordings(
        paths,
        model=model,
        output=_parse_output(output),
        output_format=output_format,
        row_kind=rows,
        plot=plot,
        incremental=incremental,
        overwrite=overwrite,
        column_roles=options.parse_column_roles(columns),
        channel=channel,
        track=track,
        encoding=encoding,
        sample_rate=sample_rate,
        channels=channels,
        segments=segments,
        min_confidence=min_confidence,
        threshold=options.join_comma_separated(threshold),
        speaker=speaker,
        priors=options.join_comma_separated(priors),
        speaker_baseline=not no_speaker_baseline,
        threads=threads,
        device=device,
        scheduler=scheduler,
        diarize=diarize,
        num_speakers=num_speakers,
        transcript=transcript,
        transcribe=transcribe,
        asr_model=asr_model,
        language=language,
    )
    raise Exit(0 if succeeded else 1)


def embed(
    paths: options.Recordings,
    output: OutputFile = None,
    output_format: Annotated[
        EmbedFormat | None,
        Option(
            "--format",
            "-f",
            metavar="npz|parquet|csv|json|jsonl",
            case_sensitive=False,
            description="Output format. [default: from the extension of -o, else jsonl]",
        ),
    ] = None,
    frames: Annotated[
        bool,
        Option("--frames", description="Write an embedding for each encoder step of the speech."),
    ] = False,
    model: options.Model = "default",
    channel: options.Channel = "auto",
    track: options.Track = None,
    overwrite: options.Overwrite = False,
    columns: options.Columns = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Extract an embedding per recording or per frame.

    The embedding is the classifier's input, averaged over the speech. With -o FILE and without
    --frames, rerun an interrupted command to resume it.

    Examples:
        intone embed calls/ -o embeddings.npz
        intone embed call.wav -f csv
        intone embed call.wav --frames -o frames.npz
    """
    from intone.jobs.embed import embed_recordings

    succeeded = embed_recordings(
        paths,
        model=model,
        frames=frames,
        output=_parse_output(output),
        output_format=output_format,
        overwrite=overwrite,
        column_roles=options.parse_column_roles(columns),
        channel=channel,
        track=track,
        threads=threads,
        device=device,
    )
    raise Exit(0 if succeeded else 1)


def features(
    paths: options.Recordings,
    output: OutputFile = None,
    output_format: Annotated[
        FeaturesFormat | None,
        Option(
            "--format",
            "-f",
            metavar="csv|json|jsonl",
            case_sensitive=False,
            description="Output format. [default: from the extension of -o, else csv]",
        ),
    ] = None,
    track: options.Track = None,
    overwrite: options.Overwrite = False,
    columns: options.Columns = None,
    threads: options.Threads = None,
) -> None:
    """Measure pitch, loudness and voice quality.

    The output has one row per recording.

    Examples:
        intone features calls/ -o prosody.csv
    """
    from intone.jobs.features import measure_recordings

    succeeded = measure_recordings(
        paths,
        output=_parse_output(output),
        output_format=output_format,
        overwrite=overwrite,
        column_roles=options.parse_column_roles(columns),
        track=track,
        threads=threads,
    )
    raise Exit(0 if succeeded else 1)


def enroll(
    paths: Annotated[
        list[str],
        Argument(
            metavar="INPUT",
            description="Audio files or directories of one speaker's neutral speech; "
            "- is standard input.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PROFILE", description="Profile file to write.")
    ],
    model: options.Model = "default",
    channel: Annotated[
        str,
        Option(
            metavar="mix|N",
            description="Downmix the channels, or select the speaker's by 0-based index.",
        ),
    ] = "mix",
    track: options.Track = None,
    overwrite: Annotated[
        bool, Option("--overwrite", description="Overwrite an existing profile.")
    ] = False,
) -> None:
    """Create a speaker profile for --speaker.

    It requires a few seconds of the speaker's neutral speech.

    Examples:
        intone enroll neutral.wav -o ann.profile
        intone predict call.wav --speaker ann.profile
    """
    from intone.jobs.enroll import create_profile

    create_profile(
        paths,
        model=model,
        output=_parse_output(output),
        overwrite=overwrite,
        channel=channel,
        track=track,
    )


def models(
    model: Annotated[
        str | None,
        Argument(
            metavar="NAME|DIR|URI",
            description="Bundled model, model directory or hf://OWNER/NAME[@REVISION]. "
            "[default: all bundled models]",
        ),
    ] = None,
    output: OutputFile = None,
    output_format: Annotated[
        options.TableOrJson | None,
        Option(
            "--format",
            "-f",
            metavar="table|json",
            case_sensitive=False,
            description="Output format. [default: json if -o ends in .json, else table]",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show models' labels, training data, licenses and scores.

    Examples:
        intone models
        intone models commercial -f json
    """
    from intone.jobs.models import describe_models

    output = _parse_output(output)
    description = describe_models(
        model, output=output, output_format=output_format, overwrite=overwrite
    )
    if output is None:
        print(description)


def _parse_output(output: Path | None) -> Path | None:
    """Map `-o -` to None, which means standard output."""
    return None if output == Path("-") else output
