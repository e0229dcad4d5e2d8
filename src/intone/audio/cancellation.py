"""Stop decoding a recording once its result is no longer needed."""

from collections.abc import Iterator

from intone.audio import Block
from intone.audio.recording import Recording
from intone.utils.parallel import CancellationToken


class CancellableRecording(Recording):
    """Wraps a recording and checks a token before each block, so Ctrl-C takes effect promptly."""

    def __init__(self, recording: Recording, cancellation: CancellationToken) -> None:
        super().__init__(recording.name)
        self._recording = recording
        self._cancellation = cancellation
        self._copy_metadata()

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the wrapped recording's blocks.

        Raises:
            concurrent.futures.CancelledError: If the token is cancelled.
        """
        try:
            for block in self._recording.iter_blocks():
                self._cancellation.raise_if_cancelled()
                yield block
        finally:
            self._copy_metadata()

    def _copy_metadata(self) -> None:
        self.duration = self._recording.duration
        self.is_seekable = self._recording.is_seekable
        self.warnings = self._recording.warnings
        self.notes = self._recording.notes
