"""Input features of the voice activity detection (VAD) network."""

from intone.audio import Samples
from intone.features.spectral import compute_mel_power, frame_signal, get_hann_window
from intone.utils.arrays import Matrix

VAD_HOP_SAMPLES = 320  # 20 ms
VAD_WINDOW_SAMPLES = 512  # 32 ms
VAD_OVERLAP_SAMPLES = VAD_WINDOW_SAMPLES - VAD_HOP_SAMPLES
VAD_BAND_COUNT = 64


def compute_vad_features(samples: Samples) -> Matrix:
    """Compute the mel power spectrogram that the VAD network takes.

    It is linear rather than logarithmic because the powers of uncorrelated signals add, which VAD
    training uses to mix speech and noise.

    Args:
        samples: 16 kHz mono audio. The first VAD_OVERLAP_SAMPLES precede the first frame's hop.

    Returns:
        Shape (frames, VAD_BAND_COUNT).
    """
    frames = frame_signal(samples, VAD_WINDOW_SAMPLES, VAD_HOP_SAMPLES)
    window = get_hann_window(VAD_WINDOW_SAMPLES)
    return compute_mel_power(frames, window, VAD_BAND_COUNT, remove_mean=True)
