"""`intone inspect`: corpus statistics, checks and plots."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from intone.corpora import Clip, CorpusInput, ReadOptions, load_corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.decoding import read_clips
from intone.errors import AudioError
from intone.evaluation.inspection import Inspection, group_clips_by_class, summarize_corpus
from intone.features.prosody import MEASURE_NAMES
from intone.jobs.features import measure_speech_prosody
from intone.utils.overwrite import OutputGuard
from intone.utils.progress import show_progress
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)


def inspect_corpus(
    data: CorpusInput,
    read_options: ReadOptions,
    *,
    report_directory: Path | None = None,
    overwrite: bool = False,
) -> Inspection:
    """Load and check a corpus, and optionally write its report.

    Args:
        data: The corpus paths or data frames.
        read_options: How to read `data`.
        report_directory: Where to write the HTML report, or None for no report.
        overwrite: Whether to overwrite files that were edited or not written by Intone.

    Raises:
        CorpusError: If `data` cannot be read.
        UsageError: If the report needs a missing extra, or its files cannot be overwritten.
    """
    corpus = load_corpus(data, read_options)
    if report_directory is None:
        return summarize_corpus(corpus, read_audio_stats(corpus.clips))

    with require_extra("train"):
        from intone.reports import inspection as report

    page_path = report_directory / report.INSPECTION_FILE
    guard = OutputGuard(corpus.input_paths, overwrite=overwrite)
    guard.reserve_paths(page_path)
    stats = read_audio_stats(corpus.clips)
    inspection = summarize_corpus(corpus, stats)
    clips_by_class = group_clips_by_class(stats.usable)
    durations = {
        label: [stats.durations[clip] for clip in clips] for label, clips in clips_by_class.items()
    }
    prosody = _measure_class_prosody(clips_by_class, report.MAX_PROSODY_CLIPS_PER_CLASS)
    files = report.render_inspection_report(inspection, durations, prosody)
    guard.write_files(report_directory, files)
    logger.info("Wrote %s", page_path)
    return inspection


def _measure_class_prosody(
    clips_by_class: Mapping[str, Sequence[Clip]], max_clips_per_class: int
) -> dict[str, dict[str, list[float]]]:
    """Measure a random sample of each class. Return the values by measure name, then by class."""
    sampled_labels = {}
    for label, clips in clips_by_class.items():
        for index in np.random.default_rng(0).permutation(len(clips))[:max_clips_per_class]:
            sampled_labels[clips[index]] = label

    values = {name: {label: list[float]() for label in clips_by_class} for name in MEASURE_NAMES}
    decoded_clips = read_clips(list(sampled_labels))
    for clip, audio, _ in show_progress(decoded_clips, "Measuring prosody", len(sampled_labels)):
        if isinstance(audio, AudioError):
            continue
        measures = measure_speech_prosody([audio])
        for name in MEASURE_NAMES:
            if (value := measures.get(name)) is not None:
                values[name][sampled_labels[clip]].append(value)
    return values
