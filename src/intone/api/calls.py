"""Review calls."""

# Unquoted, a name that is imported only for type checkers would break `inspect.signature`.
# ruff: noqa: UP037

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from intone.api.models import DEFAULT_MODEL, resolve_recognizer
from intone.inference.priors import Priors
from intone.io.dataframes import FrameTable, to_table_source
from intone.options import PathLike
from intone.recognizer import Recognizer
from intone.utils.validation import (
    check_keywords,
    check_mapping,
    check_path,
    check_string,
    to_path_list,
)

if TYPE_CHECKING:
    from intone.options import AnnotationArguments
    from intone.reports.review import Review

_REVIEW_ANNOTATION_KEYWORDS = (
    "diarize",
    "num_speakers",
    "transcript",
    "transcribe",
    "asr_model",
    "language",
)


def review(
    calls: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    emotion: str = "anger",
    model: PathLike | Recognizer = DEFAULT_MODEL,
    channel: str | int = "auto",
    track: int | None = None,
    priors: Priors | None = None,
    speaker_baseline: bool = True,
    overwrite: bool = False,
    incremental: bool = False,
    embed_audio: bool = False,
    columns: Mapping[str, str] | None = None,
    **annotation: "Unpack[AnnotationArguments]",
) -> "list[Review]":
    """Rank recordings by their episodes of one emotion, and write a report.

    Repeating an interrupted call resumes it.

    Args:
        calls: Audio files, directories, tables of audio paths, or a data frame.
        out: Output directory for review.csv, index.html and playback/, which holds copies of
            the recordings that a browser cannot play.
        emotion: The class to search for.
        model: A bundled model's name, a model directory or a `Recognizer`.
        channel: 0-based index of the channel to review, or "auto", "mix" or "each". An index does
            not apply to mono recordings.
        track: 0-based index of the audio track. The default is each file's default track.
        priors: Prior class probabilities, such as `{"neutral": 0.8}`.
        speaker_baseline: Whether to correct for each speaker's style, from their earlier speech.
        overwrite: Whether to overwrite files in `out` that were edited or not written by Intone.
        incremental: Whether to score only the recordings that are new or changed since the last
            incremental call with this `out`. The report equals that of a full run.
        embed_audio: Whether the page embeds the top episodes' audio instead of linking to it.
        columns: The table column for each role, such as `{"path": "Recording"}`.
        **annotation: `num_speakers`, `transcript`, `transcribe`, `asr_model` and `language`, as
            in `Recognizer.predict`. Only episodes are transcribed. Diarization is always on.

    Returns:
        One entry for each recording, in ranked order. An unreadable recording gets an entry with
        its error message.

    Raises:
        CorpusError: If a table cannot be read.
        ModelError: If the model cannot be loaded.
        UsageError: If an argument is invalid, the model has no class `emotion`, or an output file
            cannot be overwritten.
    """
    from intone.jobs.review import review_recordings

    check_path(out=out)
    check_string(emotion=emotion)
    check_mapping(optional=True, columns=columns)
    check_keywords(annotation, _REVIEW_ANNOTATION_KEYWORDS)
    source = to_table_source(calls)
    return review_recordings(
        [source] if isinstance(source, FrameTable) else to_path_list(source),
        Path(out),
        resolve_recognizer(model),
        emotion=emotion,
        channel=channel,
        track=track,
        priors=priors,
        speaker_baseline=speaker_baseline,
        overwrite=overwrite,
        incremental=incremental,
        embed_audio=embed_audio,
        columns=columns,
        num_speakers=annotation.get("num_speakers"),
        transcript=annotation.get("transcript"),
        transcribe=annotation.get("transcribe", False),
        asr_model=annotation.get("asr_model"),
        language=annotation.get("language"),
    )
