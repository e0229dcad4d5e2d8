"""Matching of recordings to their words, in one transcript or in a directory of transcripts."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from intone.audio import AUDIO_SUFFIXES
from intone.errors import CorpusError, UsageError
from intone.io.dataframes import FrameTable, TableSource
from intone.io.path_resolution import normalize_file_name
from intone.io.segments import SpanIndex
from intone.io.transcripts import (
    TRANSCRIPT_SUFFIXES,
    NoTranscriptError,
    get_format_suffix,
    read_transcript,
)
from intone.results import Span
from intone.utils.overwrite import is_unmodified_output

# A suffix after the recording's stem, as in call.en.vtt and call-words.csv.
_STEM_QUALIFIER_PATTERN = re.compile(r"(\.[a-z]{2}(-[a-z]+)?|[-_. ](words|transcript))$")
_NO_MATCH = -1


class TranscriptIndex:
    """Finds and reads the transcript of each recording.

    Args:
        source: A transcript file or data frame, which is read immediately, or a directory of
            transcripts named after their recordings, which are read on demand.

    Raises:
        CorpusError: If `source` is a single transcript that cannot be read.
    """

    def __init__(self, source: TableSource) -> None:
        self._source = source if isinstance(source, FrameTable) else source.absolute()
        self._transcripts: SpanIndex | _TranscriptDirectory
        if isinstance(source, Path) and source.is_dir():
            self._transcripts = _TranscriptDirectory(source.absolute())
        else:
            self._transcripts = SpanIndex(source, read_transcript(source))

    def read_words(self, recording: str | None) -> list[Span] | None:
        """Return the timed words of a recording, or None if it has no transcript.

        Args:
            recording: The recording's path, or None for in-memory audio.

        Raises:
            CorpusError: If files match the recording but none can be parsed.
        """
        if isinstance(self._transcripts, SpanIndex):
            return self._transcripts.get_spans(recording or "") or None
        if not recording:
            return None
        errors = []
        for path in self._transcripts.find_files(recording):
            try:
                named_spans = read_transcript(path)
            except NoTranscriptError:
                continue
            except CorpusError as error:  # A file with the same stem can be metadata instead.
                errors.append(error)
                continue
            if len({name for name, _ in named_spans}) > 1:
                return SpanIndex(path, named_spans).get_spans(recording) or None
            return [span for _, span in named_spans]
        if errors:
            raise errors[0]
        return None

    def find_files(self, recording: str) -> list[Path]:
        """Return the candidate transcript files of the path `recording`, best first."""
        if isinstance(self._transcripts, SpanIndex):
            return self._get_source_files()
        return self._transcripts.find_files(recording)

    def get_version(self, recording: str) -> object:
        """Return a cache key that changes whenever the words of `recording` may have changed."""
        if isinstance(self._source, FrameTable):
            return self._source.digest
        paths = [path for path in self.find_files(recording) if path.exists()]
        return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]

    def match_recordings(self, recordings: Sequence[str]) -> list[Path]:
        """Check that no transcript matches two of the paths in `recordings`.

        Returns:
            The transcript files that may be read for `recordings`.

        Raises:
            UsageError: If a transcript is ambiguous.
        """
        if isinstance(self._transcripts, SpanIndex):
            self._transcripts.check_unambiguous(recordings)
            return self._get_source_files()
        first_recording_by_file: dict[Path, str] = {}
        for recording in recordings:
            for path in self._transcripts.find_files(recording):
                first_recording = first_recording_by_file.setdefault(path, recording)
                if Path(first_recording).resolve().parent != Path(recording).resolve().parent:
                    raise UsageError(
                        f"transcript {path} matches both {first_recording} and {recording}; put "
                        "each transcript next to its recording, or mirror the directory structure"
                    )
        return list(first_recording_by_file)

    def _get_source_files(self) -> list[Path]:
        return [] if isinstance(self._source, FrameTable) else [self._source]


class _TranscriptDirectory:
    """The transcript files below a directory, indexed by recording name."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files_by_name: dict[str, list[Path]] = defaultdict(list)
        self._audio_stems_by_directory: dict[Path, set[str]] = {}
        for directory, subdirectory_names, file_names in os.walk(root):
            subdirectory_names[:] = [n for n in subdirectory_names if not n.startswith(".")]
            self._audio_stems_by_directory[Path(directory)] = _select_audio_stems(file_names)
            for file_name in file_names:
                self._add_file(Path(directory, file_name))

    def find_files(self, recording: str) -> list[Path]:
        """Return the matching files in the best-matching directory, in order of precedence."""
        recording_path = Path(recording).absolute()
        stem = normalize_file_name(recording_path.stem)
        candidates = [
            path
            for name in (stem, normalize_file_name(recording_path.name))
            for path in self._files_by_name.get(name, [])
            # Intone's outputs contain emotion labels, and can be rewritten by this run.
            if not self._belongs_to_namesake(path, recording_path)
            and not is_unmodified_output(path)
        ]
        recording_directory = recording_path.parent.resolve()
        scores = {
            path.parent: self._score_directory(path.parent, recording_directory, stem)
            for path in candidates
        }
        if max(scores.values(), default=_NO_MATCH) == _NO_MATCH:
            return []
        best_directory = max(scores, key=lambda directory: scores[directory])
        return sorted(
            (path for path in candidates if path.parent == best_directory), key=_get_precedence
        )

    def _add_file(self, path: Path) -> None:
        if get_format_suffix(path) in TRANSCRIPT_SUFFIXES:
            stem = _get_transcript_stem(path)
            for name in {stem, _STEM_QUALIFIER_PATTERN.sub("", stem)}:
                self._files_by_name[name].append(path)

    def _belongs_to_namesake(self, path: Path, recording_path: Path) -> bool:
        """Return whether another recording has the transcript's exact stem, like call.en.flac."""
        stem = _get_transcript_stem(path)
        return stem != normalize_file_name(recording_path.stem) and any(
            stem in self._get_audio_stems(directory)
            for directory in (path.parent, recording_path.parent)
        )

    def _get_audio_stems(self, directory: Path) -> set[str]:
        if directory not in self._audio_stems_by_directory:
            _, _, file_names = next(os.walk(directory), ("", [], []))
            self._audio_stems_by_directory[directory] = _select_audio_stems(file_names)
        return self._audio_stems_by_directory[directory]

    def _score_directory(self, directory: Path, recording_directory: Path, stem: str) -> float:
        """Rank the recording's own directory first, then mirrored directories by their depth."""
        if directory.resolve() == recording_directory:
            return math.inf
        if stem in self._get_audio_stems(directory):
            return _NO_MATCH  # The transcripts there belong to another recording with this stem.
        relative_parts = directory.relative_to(self._root).parts
        depth = len(relative_parts)
        recording_parts = recording_directory.parts
        is_mirrored = recording_parts[len(recording_parts) - depth :] == relative_parts
        return depth if is_mirrored else _NO_MATCH


def _select_audio_stems(file_names: Iterable[str]) -> set[str]:
    paths = map(Path, file_names)
    return {
        normalize_file_name(path.stem) for path in paths if path.suffix.lower() in AUDIO_SUFFIXES
    }


def _get_transcript_stem(path: Path) -> str:
    return normalize_file_name(path.name).removesuffix(get_format_suffix(path) or "")


def _get_precedence(path: Path) -> tuple[int, int, str]:
    return TRANSCRIPT_SUFFIXES.index(get_format_suffix(path)), len(path.name), path.name
