"""`intone review`: ranks recordings by their episodes of an emotion, and writes a report."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from intone.audio import STDIN_PATH, AudioFile
from intone.batch import BatchOptions
from intone.batch.journal import Journal, get_journal_path, open_journal
from intone.batch.reuse import StoredEntry, resume_predictions
from intone.errors import AudioError, UsageError
from intone.inference.episodes import find_episodes
from intone.inference.priors import Priors, resolve_label
from intone.io.dataframes import FrameTable
from intone.io.inputs import InputItem, get_item_paths, list_input_items
from intone.jobs.predict import log_diagnostics
from intone.jobs.review_page import ReviewPageBuilder
from intone.options import AnnotationOptions, TranscriptInput
from intone.recognizer import Recognizer
from intone.reports.review import PAGE_FILE, TABLE_FILE, Review, format_review_csv
from intone.reports.review_page import PageEntry, PageModel
from intone.results import Episode, Failure, Outcome, Result
from intone.utils.filesystem import is_special_file
from intone.utils.overwrite import OutputGuard, is_nonempty_file
from intone.utils.progress import show_progress

logger = logging.getLogger(__name__)

_EXPECTED_SPEAKER_COUNT = 2  # most calls are between two people


def review_recordings(
    sources: Sequence[str | os.PathLike[str] | FrameTable],
    output_directory: Path,
    recognizer: Recognizer,
    *,
    emotion: str = "anger",
    channel: str | int = "auto",
    track: int | None = None,
    priors: Priors | None = None,
    speaker_baseline: bool = True,
    overwrite: bool = False,
    incremental: bool = False,
    embed_audio: bool = False,
    columns: Mapping[str, str] | None = None,
    num_speakers: int | None = None,
    transcript: TranscriptInput | None = None,
    transcribe: bool = False,
    asr_model: str | os.PathLike[str] | None = None,
    language: str | None = None,
) -> list[Review]:
    """Rank recordings by their strongest episode of `emotion`, and write the report.

    An interrupted run resumes when it is repeated with the same arguments. If every input fails,
    an existing report is left unchanged.

    Args:
        sources: Audio files, directories, or tables of audio paths.
        output_directory: Where review.csv, index.html and any playback copies are written.
        recognizer: The model.
        emotion: The class to rank by.
        channel: "auto", "mix" or a 0-based index. An index does not apply to mono recordings.
        track: The 0-based index of the audio track.
        priors: Prior class probabilities.
        speaker_baseline: Whether to correct for each speaker's style, from their earlier speech.
        overwrite: Whether to replace output files that were edited or not written by Intone.
        incremental: Whether to reuse the last incremental run's reviews of unchanged inputs.
        embed_audio: Whether the page embeds the top episodes' audio, in addition to linking it.
        columns: The table column for each role, such as {"path": "Recording"}.
        num_speakers: The number of speakers. Diarization always runs.
        transcript: Timestamped transcripts to align with the segments.
        transcribe: Whether to transcribe the episodes. Other speech is not transcribed.
        asr_model: The faster-whisper model.
        language: The transcription language.

    Returns:
        One review per input, highest score first, followed by the inputs that failed.

    Raises:
        UsageError: If an option is invalid, or an output file may not be overwritten.
    """
    recognizer = recognizer.adapted(priors=priors, speaker_baseline=speaker_baseline)
    recognizer = recognizer.with_expected_speakers(_EXPECTED_SPEAKER_COUNT)
    annotation = AnnotationOptions.from_arguments(
        diarize=True,
        num_speakers=num_speakers,
        transcript=transcript,
        transcribe=transcribe,
        asr_model=asr_model,
        language=language,
    )
    label = resolve_label("emotion", emotion, recognizer.labels)
    page_builder = ReviewPageBuilder(track)
    reviewer = _Reviewer(recognizer, label, channel, track, annotation, page_builder)
    if output_directory.exists() and not output_directory.is_dir():
        raise UsageError(f"the output path {output_directory} is a file, not a directory")

    items = list_input_items(sources, columns or {})
    audio_paths = get_item_paths(items)
    input_paths = [source for source in sources if not isinstance(source, FrameTable)]
    input_paths += audio_paths
    if annotation.transcript:
        input_paths += annotation.transcript.match_recordings(audio_paths)
    guard = OutputGuard(input_paths, overwrite=overwrite)
    table_path = output_directory / TABLE_FILE
    page_path = output_directory / PAGE_FILE
    guard.reserve_paths(table_path, page_path)
    output_directory.mkdir(parents=True, exist_ok=True)

    journal_path = get_journal_path(table_path)
    with open_journal(journal_path, reviewer.get_cache_key(), incremental=incremental) as journal:
        journal.mark_running()
        entries = reviewer.review_items(items, journal)
        entries.sort(key=lambda entry: (entry.review.error is not None, -entry.review.score))
        ranking = [entry.review for entry in entries]
        if all(review.error for review in ranking) and is_nonempty_file(table_path):
            logger.warning("every input failed, so the report in %s is unchanged", output_directory)
            return ranking

        config = recognizer.config
        model = PageModel(recognizer.model_info.name, config.terms, config.labels, config.ratings)
        page_builder.write_page(
            entries, page_path, guard, emotion=label, model=model, embed_audio=embed_audio
        )
        guard.write_text(table_path, format_review_csv(ranking))
        journal.finished = True
    return ranking


class _Reviewer:
    """Scores recordings, finds their episodes of `label`, and transcribes those episodes."""

    def __init__(
        self,
        recognizer: Recognizer,
        label: str,
        channel: str | int,
        track: int | None,
        annotation: AnnotationOptions,
        page_builder: ReviewPageBuilder,
    ) -> None:
        self._page_builder = page_builder
        self._label = label
        self._track = track
        self._annotation = annotation
        self._transcriber = recognizer.load_transcriber(annotation)
        # Transcription is deferred until the episodes are known.
        batch_options = BatchOptions(
            channel=str(recognizer.resolve_channel(channel)),
            track=track,
            annotation=replace(annotation, transcribe=False, asr_model=None, language=None),
            mono_fallback=True,
        )
        self._predictor = recognizer.create_batch_predictor(batch_options)

    def get_cache_key(self) -> object:
        """Return the settings that a journaled review depends on."""
        return self._predictor.get_cache_key(), self._annotation.get_cache_key(), self._label

    def review_items(
        self, items: Sequence[InputItem | Failure], journal: Journal
    ) -> list[PageEntry]:
        """Return one entry per item, in input order, reusing those that are in `journal`."""
        entries = []
        predictions = resume_predictions(items, self._predictor, journal)
        for journal_key, outcome in show_progress(predictions, "Reviewing", len(items)):
            if isinstance(outcome, StoredEntry):
                entries.append(_assign_item(PageEntry.from_json(outcome.text), outcome.item))
                continue
            entry = self._review_outcome(outcome)
            # Failures are not journaled, so that a resumed run retries them.
            if not entry.review.error:
                journal.put(journal_key, entry.to_json())
            entries.append(entry)
        return entries

    def _review_outcome(self, outcome: Outcome) -> PageEntry:
        result = outcome.result
        episodes = []
        if isinstance(result, Result):
            episodes = find_episodes(result, self._label)
            try:
                result = self._transcribe_episodes(result, episodes, outcome.path)
            except AudioError as error:
                result = Failure(str(result.file), error.cause)
        log_diagnostics(result)
        review = Review(str(result.file), outcome.path, columns=outcome.columns)
        if isinstance(result, Failure):
            return PageEntry(replace(review, error=result.error))
        review = replace(
            review,
            duration=round(result.duration, 3),
            episodes=[
                replace(episode, text=episode.join_texts(result.segments)) for episode in episodes
            ],
            warnings=result.warnings,
            model=result.model,
        )
        return self._page_builder.create_entry(review, result)

    def _transcribe_episodes(
        self, result: Result, episodes: Sequence[Episode], path: str
    ) -> Result:
        """Return `result` with text on the segments that lie inside `episodes`."""
        if not self._transcriber or not episodes:
            return result
        if path != STDIN_PATH and is_special_file(Path(path)):
            raise AudioError("transcription requires a seekable file, not a pipe")
        recording = AudioFile(path, track=self._track)
        segments = list(result.segments)
        indices = [
            index
            for index, segment in enumerate(segments)
            if any(episode.contains_segment(segment) for episode in episodes)
        ]
        transcribed_segments = self._transcriber.transcribe(
            recording,
            [segments[index] for index in indices],
            self._annotation.language,
            context_segments=segments,
        )
        for index, segment in zip(indices, transcribed_segments, strict=True):
            segments[index] = segment
        return replace(result, segments=segments)


def _assign_item(entry: PageEntry, item: InputItem) -> PageEntry:
    """Give a journaled entry the current name and table cells of its recording."""
    review = replace(entry.review, file=item.file, path=item.path, columns=item.columns)
    return replace(entry, review=review)
