"""The interface shared by file-backed and array-backed recordings."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from intone.audio.blocks import Block, Gap, count_channels
from intone.audio.channels import Downmixer
from intone.errors import AudioError


class Recording(ABC):
    """A source of 16 kHz audio that is read in blocks.

    All attributes except `name` are final only after `iter_blocks` is exhausted.

    Attributes:
        name: The path or display name, or None for an unnamed source.
        duration: Length in seconds.
        is_seekable: False once the source is found to be a pipe, which can be read only once.
        warnings: Problems found while decoding, such as truncation.
        notes: Choices made on the user's behalf, such as the audio track.
    """

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.duration = 0.0
        self.is_seekable = True
        self.warnings: list[str] = []
        self.notes: list[str] = []

    @abstractmethod
    def iter_blocks(self) -> Iterator[Block]:
        """Read the recording from its start.

        Yields:
            Arrays of shape (channels, samples), about 10 s each, and a Gap for each long jump in
            a file's timestamps. The channel count can change between blocks.

        Raises:
            AudioError: If the audio cannot be decoded.
        """

    def iter_mono_blocks(self) -> Iterator[Block]:
        """Like `iter_blocks`, with the channels mixed to arrays of shape (samples,)."""
        downmixer = Downmixer()
        for block in self.iter_blocks():
            if isinstance(block, Gap):
                yield downmixer.flush()
                yield Gap(channel_count=1, sample_count=block.sample_count)
            else:
                yield downmixer.push(block)
        yield downmixer.flush()

    def read_channel_count(self) -> int:
        """Decode the first block and return its channel count, or 1 if there is no audio.

        Raises:
            AudioError: If the audio cannot be decoded.
        """
        first_block = next(self.iter_blocks(), None)
        return 1 if first_block is None else count_channels(first_block)

    @contextmanager
    def attach_name_to_errors(self) -> Generator[None]:
        """Re-raise any AudioError from the block with `name` as its source."""
        try:
            yield
        except AudioError as error:
            raise type(error)(error.cause, self.name) from error
