"""Loading of tables, data frames and directories into one pooled, filtered corpus."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from intone.audio import AUDIO_SUFFIXES, find_audio_files
from intone.corpora.corpus import Clip, Corpus
from intone.corpora.read_options import ReadOptions
from intone.corpora.readers import KNOWN_CORPUS_NAMES, read_known_corpus
from intone.corpora.readers.directories import read_class_directories
from intone.corpora.readers.tables import read_corpus_table
from intone.corpora.relabeling import merge_label_synonyms, relabel_clips
from intone.errors import CorpusError, UsageError
from intone.io.dataframes import FrameTable, TableSource, to_table_source
from intone.io.manifests import read_manifest
from intone.io.tables import STDIN_PATH, format_source, normalize_column_name
from intone.labels import normalize_label
from intone.results import Failure
from intone.utils.validation import check_path

# A path or a data frame, or a list of them. The data frame libraries are optional.
CorpusInput = Any


def load_corpus(data: CorpusInput, options: ReadOptions | None = None) -> Corpus:
    """Read and pool one or more corpora.

    Args:
        data: A table, a manifest, a data frame, a known corpus's directory, or a directory with
            one subdirectory per class; or a list of these. "-" is a CSV table on standard input.
        options: How to read, filter and relabel the clips.

    Returns:
        The clips that have a label, votes or a rating.

    Raises:
        CorpusError: If an input cannot be read, or no labeled clip remains.
        UsageError: If `data` or an option is invalid.
    """
    options = options or ReadOptions()
    inputs = _list_inputs(data)
    corpora = [_read_corpus(source, options) for source in inputs]
    if len(corpora) > 1:
        corpora = _disambiguate_corpus_names(corpora)
        corpora = _prefix_speaker_ids(corpora)
    clips = [clip for corpus in corpora for clip in corpus.clips]
    notes = [note for corpus in corpora for note in corpus.notes]

    if options.speaker_pattern:
        clips = _assign_speakers(clips, options.speaker_pattern)
    for column, values in options.where.items():
        clips = _filter_clips(clips, column, values)
    if len(corpora) > 1:
        clips = merge_label_synonyms(clips)
    clips = relabel_clips(clips, options.label_map, options.labels)

    ratings = _select_ratings(clips, corpora, options.ratings)
    labeled_clips = [clip for clip in clips if _has_target(clip, ratings)]
    if not labeled_clips:
        raise CorpusError(f"no labeled clips in {', '.join(map(format_source, inputs))}")
    if unlabeled_count := len(clips) - len(labeled_clips):
        notes.append(f"{unlabeled_count} clips with no label were skipped")
    _check_interface_labels(labeled_clips)
    return Corpus(
        clips=labeled_clips,
        sources=list(dict.fromkeys(source for corpus in corpora for source in corpus.sources)),
        notes=notes,
        ratings=ratings,
        paths=[path for corpus in corpora for path in corpus.paths],
    )


def _list_inputs(data: CorpusInput) -> list[TableSource]:
    data = to_table_source(data)
    is_collection = isinstance(data, Iterable) and not isinstance(data, str)
    inputs: list[TableSource] = []
    for value in map(to_table_source, data if is_collection else [data]):
        if isinstance(value, FrameTable):
            inputs.append(value)
        else:
            check_path(data=value)
            inputs.append(Path(value))
    return inputs


def _read_corpus(source: TableSource, options: ReadOptions) -> Corpus:
    require_labels = not options.ratings
    if isinstance(source, FrameTable) or source == STDIN_PATH:
        return read_corpus_table(source, options.columns, require_labels=require_labels)
    if not source.exists():
        raise CorpusError(f"{source}: no such file or directory")
    if source.is_dir():
        corpus = _read_directory(source, options)
    elif source.suffix.lower() in AUDIO_SUFFIXES:
        raise CorpusError(
            f"{source} is a single recording; expected a directory or a table of labeled recordings"
        )
    else:
        corpus = read_corpus_table(source, options.columns, require_labels=require_labels)
    return replace(corpus, paths=[source])


def _read_directory(directory: Path, options: ReadOptions) -> Corpus:
    """Read the labels in the directory's manifest, or else those in its layout."""
    failures: list[Failure] = []
    files = list(find_audio_files(directory, failures))
    try:
        corpus = _read_manifest_directory(directory, files, options)
    except CorpusError as manifest_error:
        try:
            corpus = _read_directory_layout(directory, files)
        except CorpusError:
            raise manifest_error from None
        note = f"the labels are from the directory layout, because {manifest_error}"
        corpus = replace(corpus, notes=[*corpus.notes, note])
    corpus = corpus or _read_directory_layout(directory, files)
    failure_notes = [
        f"{os.path.relpath(failure.file, directory)} was skipped: {failure.error}"
        for failure in failures
    ]
    return replace(corpus, notes=[*corpus.notes, *failure_notes])


def _read_manifest_directory(
    directory: Path, files: Sequence[Path], options: ReadOptions
) -> Corpus | None:
    table = read_manifest(directory, options.columns)
    if table is None:
        return None
    corpus = read_corpus_table(table, options.columns, require_labels=not options.ratings)
    listed_paths = {clip.path.absolute() for clip in corpus.clips}
    if unlisted_count := sum(path.absolute() not in listed_paths for path in files):
        note = f"{unlisted_count} files that the manifest does not list were skipped"
        return replace(corpus, notes=[*corpus.notes, note])
    return corpus


def _read_directory_layout(directory: Path, files: Sequence[Path]) -> Corpus:
    if not files:
        raise CorpusError(f"{directory} contains no audio files")
    corpus = read_known_corpus(directory, files) or read_class_directories(directory, files)
    return replace(corpus, has_local_speaker_ids=True)


def _disambiguate_corpus_names(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Give distinct names to different inputs that have the same corpus name.

    Files and directories are named by their distinguishing path, such as a/labels.csv and
    b/labels.csv. Data frames are numbered by their position in `corpora`, from 1.
    """
    renamed_corpora = []
    for index, corpus in enumerate(corpora):
        (source,) = corpus.sources
        same_name_corpora = [other for other in corpora if other.sources == corpus.sources]
        same_name_paths = {path.resolve() for other in same_name_corpora for path in other.paths}
        name = source.name
        if not corpus.paths:
            if len(same_name_corpora) > 1:
                name = f"{name}-{index + 1}"
        elif len(same_name_paths) > 1 and name not in KNOWN_CORPUS_NAMES:
            prefix = os.path.commonprefix([path.parts for path in same_name_paths])  # noqa: RUF071
            name = "/".join(corpus.paths[0].resolve().parts[len(prefix) :]) or name
        if name != source.name:
            clips = [replace(clip, corpus=name) for clip in corpus.clips]
            corpus = replace(corpus, clips=clips, sources=[replace(source, name=name)])
        renamed_corpora.append(corpus)
    return renamed_corpora


def _prefix_speaker_ids(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Prefix speaker IDs with the corpus name: speaker 03 of EmoDB is not 03 of RAVDESS."""
    prefixed_corpora = []
    for corpus in corpora:
        if corpus.has_local_speaker_ids:
            clips = [
                replace(clip, speaker=f"{clip.corpus}/{clip.speaker}") if clip.speaker else clip
                for clip in corpus.clips
            ]
            corpus = replace(corpus, clips=clips)
        prefixed_corpora.append(corpus)
    return prefixed_corpora


def _assign_speakers(clips: Sequence[Clip], speaker_pattern: str) -> list[Clip]:
    try:
        regex = re.compile(speaker_pattern)
    except re.error as error:
        raise UsageError(
            f"speaker pattern {speaker_pattern!r} is not a valid regular expression: {error}"
        ) from error
    default_group = 1 if regex.groups else 0
    assigned_clips = []
    for clip in clips:
        match = regex.search(clip.path.as_posix() if "/" in speaker_pattern else clip.path.name)
        speaker = (match.groupdict().get("speaker") or match[default_group]) if match else None
        if not speaker:
            raise CorpusError(f"speaker pattern {speaker_pattern!r} does not match {clip.path}")
        assigned_clips.append(replace(clip, speaker=normalize_label(speaker)))
    return assigned_clips


def _filter_clips(clips: Sequence[Clip], column: str, values: str) -> list[Clip]:
    """Apply one entry of `ReadOptions.where`."""
    key = normalize_column_name(column)
    accepted_values = set(map(normalize_label, values.split(",")))
    matching_clips = {
        clip for clip in clips if normalize_label(clip.get_value(key) or "") in accepted_values
    }
    if not matching_clips:
        raise CorpusError(f"no clip has {values!r} in the column {key!r}")
    if column.endswith("!"):
        return [clip for clip in clips if clip not in matching_clips]
    return [clip for clip in clips if clip in matching_clips]


def _select_ratings(
    clips: Sequence[Clip], corpora: Sequence[Corpus], rating_names: Sequence[str]
) -> list[str]:
    """Return the column keys of `rating_names`, or by default those that the readers detected."""
    if not rating_names:
        return list(dict.fromkeys(key for corpus in corpora for key in corpus.ratings))
    keys = [normalize_column_name(name) for name in rating_names]
    for key in keys:
        if not any(key in clip.columns for clip in clips):
            raise CorpusError(f"no clip has a value in the rating column {key!r}")
    return keys


def _has_target(clip: Clip, ratings: Sequence[str]) -> bool:
    return bool(clip.label or clip.votes) or any(key in clip.columns for key in ratings)


def _check_interface_labels(clips: Sequence[Clip]) -> None:
    labels = {clip.label for clip in clips if clip.corpus == "interface"}
    for letter in ("s", "t"):
        if letter in labels:
            raise CorpusError(
                f"the INTERFACE label {letter!r} is ambiguous; map it with "
                "--label-map s=sadness or --label-map s=surprise,t=sadness"
            )
