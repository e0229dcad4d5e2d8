"""Arguments and options that several commands share, and parsers for their values."""

from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from intone.cli.option_groups import OptionGroup
from intone.errors import UsageError

if TYPE_CHECKING:
    from intone.corpora import ReadOptions


class TableOrJson(StrEnum):
    """The output formats of commands that print a summary."""

    table = "table"
    json = "json"


# Inputs and outputs

Recordings = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        description="Audio files, directories, or tables of audio paths; - is standard input.",
    ),
]
CorpusPaths = Annotated[
    list[Path],
    Argument(
        metavar="CORPUS",
        description="Public corpora, directories with one subdirectory per class, or tables.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        description="Table column to use for a role, such as label=Mood; repeatable.",
    ),
]
Format = Annotated[
    TableOrJson,
    Option(
        "--format", "-f", metavar="table|json", case_sensitive=False, description="Output format."
    ),
]
ReportDirectory = Annotated[
    Path | None,
    Option(
        "--report", "-o", metavar="DIR", description="Also write an HTML report to this directory."
    ),
]
Overwrite = Annotated[
    bool,
    Option("--overwrite", description="Overwrite files that were edited or not written by Intone."),
]
Incremental = Annotated[
    bool,
    Option(
        "--incremental",
        description="Score only the inputs that are new or changed since the last such run.",
    ),
]
EmbedAudio = Annotated[
    bool, Option("--embed-audio", description="Embed the audio of the worst errors in the report.")
]

# Model and runtime

Model = Annotated[
    str,
    Option(
        "--model",
        "-m",
        envvar="INTONE_MODEL",
        metavar="NAME|DIR|URI",
        description="Bundled model (default, commercial or fast), model directory, or "
        "hf://OWNER/NAME[@REVISION].",
    ),
]
Threads = Annotated[
    int | None,
    Option(
        ge=1,
        envvar="INTONE_THREADS",
        metavar="N",
        description="Maximum number of CPU threads. [default: all cores, up to 8]",
    ),
]
Device = Annotated[
    str,
    Option(
        envvar="INTONE_DEVICE",
        metavar="cpu|cuda",
        description="Inference device; cuda requires onnxruntime-gpu.",
    ),
]
Speaker = Annotated[
    Path | None,
    Option(
        metavar="PROFILE",
        description="Speaker profile from `intone enroll`, to correct for a voice.",
    ),
]
Priors = Annotated[
    list[str] | None,
    Option(
        "--priors",
        "--prior",
        metavar="CLASS=PROB,...",
        description="Prior class probabilities, such as neutral=0.8.",
    ),
]
NoSpeakerBaseline = Annotated[
    bool,
    Option(
        "--no-speaker-baseline",
        description="Do not correct for each speaker's style in long recordings.",
    ),
]
MinConfidence = Annotated[
    float,
    Option(
        ge=0,
        le=1,
        metavar="SCORE",
        description="Report no emotion when the top score is below this threshold, from 0 to 1.",
    ),
]
Threshold = Annotated[
    list[str] | None,
    Option(
        "--threshold",
        metavar="CLASS=SCORE,...",
        description="Report a class if and only if its score reaches this value, as in anger=0.3.",
    ),
]

# Audio

Channel = Annotated[
    str,
    Option(
        metavar="auto|mix|each|N",
        description="Downmix the channels, score each one, or select one by 0-based index. "
        "auto scores a file's channels separately if they contain different speech.",
    ),
]
Track = Annotated[
    int | None,
    Option(
        ge=0,
        metavar="N",
        description="0-based index of the audio track. [default: the file's default track]",
    ),
]
Encoding = Annotated[
    str | None,
    Option(metavar="s16le|f32le|mulaw|alaw", description="Sample encoding of raw PCM input."),
]

# Diarization and transcription

NumSpeakers = Annotated[
    int | None,
    Option(metavar="N", description="Number of speakers. [default: auto-detect, up to 8]"),
]
Transcript = Annotated[
    Path | None,
    Option(
        metavar="FILE|DIR",
        description="Timestamped transcripts: subtitles, ASR JSON, TextGrid, EAF, CTM, "
        "STM or a table.",
    ),
]
Transcribe = Annotated[bool, Option("--transcribe", description="Transcribe with faster-whisper.")]
AsrModel = Annotated[
    str | None,
    Option(metavar="SIZE|NAME|DIR", description="Whisper model for --transcribe. [default: base]"),
]
Language = Annotated[
    str | None,
    Option(
        metavar="CODE", description="Language for --transcribe, such as de. [default: auto-detect]"
    ),
]

# HTTP servers

Host = Annotated[
    str,
    Option(
        metavar="ADDRESS", description="Address to bind. A non-loopback address requires a token."
    ),
]
Port = Annotated[
    int,
    Option(
        "--port", ge=0, le=65535, metavar="PORT", description="TCP port; 0 selects a free port."
    ),
]
Token = Annotated[
    str | None,
    Option(
        "--token",
        envvar="INTONE_TOKEN",
        metavar="TOKEN",
        description="Bearer token that clients send.",
    ),
]
AllowHost = Annotated[
    list[str] | None,
    Option(metavar="NAME", description="Additional host name to accept in requests; repeatable."),
]

# Corpora

SpeakerPattern = Annotated[
    str | None,
    Option(
        metavar="REGEX", description="Pattern that extracts the speaker ID from each file name."
    ),
]
LabelMap = Annotated[
    list[str] | None,
    Option(metavar="OLD=NEW,...", description="Rename or merge classes; OLD= drops the class."),
]
Labels = Annotated[
    list[str] | None, Option(metavar="A,B,...", description="Keep only these classes.")
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=A,B",
        description="Keep only clips with these values, or exclude them with !=; repeatable.",
    ),
]
Ratings = Annotated[
    list[str] | None,
    Option(
        "--rating",
        metavar="COLUMN",
        description="Numeric column to use as a regression target; repeatable.",
    ),
]

# Training and evaluation

GroupBy = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", description="Also report scores grouped by this column; repeatable."),
]
RecipeOverrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", description="Override a recipe setting; repeatable."),
]
Protocol = Annotated[
    str | None,
    Option(
        metavar="speakers|random|corpora",
        description="Split strategy: speaker-independent folds, a speaker-dependent random "
        "70/10/20 split, or leave-one-corpus-out. "
        "[default: the split column if present, else speakers]",
    ),
]
Folds = Annotated[
    str | None,
    Option(
        metavar="N|FILE", description="Number of folds, or a file of fold assignments. [default: 5]"
    ),
]
FoldGroupColumn = Annotated[
    str | None,
    Option(
        metavar="COLUMN,...",
        description="Grouping columns, whose values never span train and test. [default: speaker]",
    ),
]


def split_comma_separated(values: Iterable[str] | None) -> list[str]:
    """Flatten a repeatable option whose values are comma-separated lists; drop empty items."""
    items = (item.strip() for value in values or () for item in value.split(","))
    return [item for item in items if item]


def join_comma_separated(values: Iterable[str] | None) -> str:
    """Join the values of a repeatable option into one comma-separated string."""
    return ",".join(values or ())


def parse_key_value_pairs(values: Iterable[str] | None, option: str) -> dict[str, str]:
    """Parse the values of a repeatable KEY=VALUE option.

    Args:
        values: The option's values, or None if it was not passed.
        option: The option's name, for the error message.

    Returns:
        The pairs, stripped of surrounding whitespace. A repeated key keeps its last value.

    Raises:
        UsageError: If a value has no "=" or an empty key.
    """
    pairs = {}
    for pair in values or ():
        key, separator, value = pair.partition("=")
        if not separator or not key.strip():
            raise UsageError(f"{option} takes KEY=VALUE, not {pair!r}")
        pairs[key.strip()] = value.strip()
    return pairs


def parse_column_roles(columns: Iterable[str] | None) -> dict[str, str]:
    """Parse the values of `--column` into a mapping from lowercase role to column name."""
    pairs = parse_key_value_pairs(columns, "--column")
    return {role.lower(): name for role, name in pairs.items()}


def _build_read_options(
    columns: Columns = None,
    speaker_pattern: SpeakerPattern = None,
    label_map: LabelMap = None,
    labels: Labels = None,
    where: Where = None,
) -> ReadOptions:
    from intone.corpora import ReadOptions

    return ReadOptions(
        columns=parse_column_roles(columns),
        speaker_pattern=speaker_pattern,
        label_map=parse_key_value_pairs(split_comma_separated(label_map), "--label-map"),
        labels=split_comma_separated(labels),
        where=parse_key_value_pairs(where, "--where"),
    )


# A command receives these groups as an `intone.corpora.ReadOptions`, which is imported lazily.
CorpusReading = Annotated[Any, OptionGroup(_build_read_options)]


def _add_ratings(read_options: CorpusReading, ratings: Ratings = None) -> ReadOptions:
    return replace(read_options, ratings=split_comma_separated(ratings))


RatedCorpusReading = Annotated[Any, OptionGroup(_add_ratings)]
