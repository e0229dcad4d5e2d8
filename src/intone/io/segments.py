"""Lookup of user-supplied segments and words by the recording that they name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from intone.errors import CorpusError, UsageError
from intone.io.dataframes import TableSource
from intone.io.path_resolution import normalize_file_name
from intone.io.tables import format_source
from intone.io.transcripts import read_segments
from intone.results import Span

# The normalized components of a recording name; empty for rows that name no recording.
type _RecordingKey = tuple[str, ...]


class SpanIndex:
    """Spans indexed by the recording that they name.

    A name matches a recording if it is a suffix of the recording's path, with or without the
    extension. Spans with no name match any recording that no name matches.

    Args:
        source: The origin of the spans, for error messages.
        named_spans: Each span with its recording name, or "" if it has none.
    """

    def __init__(self, source: TableSource, named_spans: Iterable[tuple[str, Span]]) -> None:
        self._source_name = format_source(source)
        self._spans_by_key: dict[_RecordingKey, list[Span]] = defaultdict(list)
        build_key = cache(_build_recording_key)
        for name, span in named_spans:
            self._spans_by_key[build_key(name)].append(span)

    def get_spans(self, recording: str) -> list[Span]:
        """Return the spans that match the path `recording`; the list may be empty."""
        return self._spans_by_key.get(self._find_key(recording), [])

    def get_single_recording_spans(self) -> list[Span]:
        """Return all spans, regardless of the recording that they name.

        Raises:
            UsageError: If they name more than one recording.
        """
        if len(self._spans_by_key) > 1:
            raise UsageError(
                f"segments refers to {len(self._spans_by_key)} files; "
                "pass only the rows of this recording"
            )
        return next(iter(self._spans_by_key.values()))

    def check_unambiguous(self, recordings: Iterable[str]) -> None:
        """Check that no span matches two of the paths in `recordings`.

        Raises:
            UsageError: If two different files match the same spans.
        """
        first_recording_by_key: dict[_RecordingKey, str] = {}
        for recording in recordings:
            key = self._find_key(recording)
            first_recording = first_recording_by_key.setdefault(key, recording)
            if key not in self._spans_by_key:
                continue
            if Path(first_recording).resolve() != Path(recording).resolve():
                raise UsageError(
                    f"the same rows of {self._source_name} match both {first_recording} and "
                    f"{recording}; add a file column, or include directories in its file names"
                )

    def _find_key(self, recording: str) -> _RecordingKey:
        """Return the longest indexed suffix of the recording's path, or the empty key."""
        path = Path(recording).absolute()
        # RTTM fields are space-delimited, so diarization tools replace spaces with underscores.
        names = (path.name, path.stem, path.stem.replace(" ", "_"))
        full_keys = [_build_recording_key(f"{path.parent}/{name}") for name in names]
        for start in range(len(path.parts)):
            for full_key in full_keys:
                if full_key[start:] in self._spans_by_key:
                    return full_key[start:]
        return ()


class SegmentTable(SpanIndex):
    """The segments in a file of any supported format, or in a data frame.

    Args:
        source: The file or data frame.
        channel_mode: The user's `channel` option, as for `read_segments`.
        column_roles: The user's column name for a role, as for `Table`.

    Attributes:
        extra_column_names: The columns that have no role, which are passed through to results.

    Raises:
        CorpusError: If `source` is unreadable, has an invalid row, or has no segments.
    """

    def __init__(
        self, source: TableSource, channel_mode: str | int, column_roles: Mapping[str, str]
    ) -> None:
        named_spans = read_segments(source, channel_mode, column_roles)
        if not named_spans:
            raise CorpusError(f"{format_source(source)} contains no segments")
        super().__init__(source, named_spans)
        self.extra_column_names = list(
            dict.fromkeys(name for _, span in named_spans for name in span.columns)
        )


def _build_recording_key(name: str) -> _RecordingKey:
    parts = PurePosixPath(normalize_file_name(name).replace("\\", "/")).parts
    return tuple(part for part in parts if part != "..")
