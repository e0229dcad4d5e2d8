"""The items that a recording is read as: arrays of samples, and gaps."""

from dataclasses import dataclass

from intone.audio.samples import Samples

BLOCK_SECONDS = 10


@dataclass(frozen=True)
class Gap:
    """An interval longer than BLOCK_SECONDS for which the container has no audio packets.

    A gap is equivalent to silence but holds no samples, so a timestamp that jumps by hours costs
    neither memory nor time. Shorter gaps are filled with zeros during decoding.

    Attributes:
        channel_count: Number of channels of the audio that follows.
        sample_count: Length of the gap at 16 kHz.
    """

    channel_count: int
    sample_count: int


type Block = Samples | Gap


def count_samples(block: Block) -> int:
    """Return the number of samples per channel in `block`."""
    return block.sample_count if isinstance(block, Gap) else block.shape[-1]


def count_channels(block: Block) -> int:
    """Return the number of channels of a Gap or a (channels, samples) array."""
    return block.channel_count if isinstance(block, Gap) else len(block)
