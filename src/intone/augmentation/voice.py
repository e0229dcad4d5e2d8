"""Speaker perturbation: speed, pitch and formant changes that preserve speaking style."""

import numpy as np
from scipy import fft, signal

from intone.audio import Samples
from intone.features.spectral import frame_signal, get_hann_window

# Speed factors are rounded to multiples of 1/50, which keeps the polyphase filter short.
_SPEED_DENOMINATOR = 50
_FRAME_SAMPLES = 512
_HOP_SAMPLES = _FRAME_SAMPLES // 2
# WSOLA search radius. The search range covers one pitch period for any F0 above 62 Hz.
_SEARCH_RADIUS_SAMPLES = 128
# Lifter cutoff. The pitch peak lies at a higher quefrency for any F0 below 600 Hz.
_LIFTER_CUTOFF = 26


def change_speed(samples: Samples, factor: float) -> Samples:
    """Resample so that tempo, pitch and formants are all multiplied by `factor`."""
    down = round(_SPEED_DENOMINATOR * factor)
    return signal.resample_poly(samples, _SPEED_DENOMINATOR, down).astype(np.float32)


def shift_pitch(samples: Samples, semitones: float) -> Samples:
    """Shift pitch and formants together by `semitones`, preserving duration."""
    return _stretch_time(change_speed(samples, 2 ** (semitones / 12)), len(samples))


def shift_formants(samples: Samples, factor: float) -> Samples:
    """Warp the spectral envelope, preserving pitch and duration.

    A `factor` above 1 raises the formants, which simulates a shorter vocal tract.
    """
    window = np.sqrt(get_hann_window(_FRAME_SAMPLES))
    padded = np.pad(samples, (_HOP_SAMPLES, _FRAME_SAMPLES))
    spectrum = fft.rfft(frame_signal(padded, _FRAME_SAMPLES, _HOP_SAMPLES) * window)
    magnitude = np.abs(spectrum)
    cepstrum = fft.irfft(np.log(magnitude + 1e-6 * magnitude.max() + 1e-20))
    cepstrum[:, _LIFTER_CUTOFF : 1 - _LIFTER_CUTOFF] = 0
    log_envelope = fft.rfft(cepstrum).real
    bin_count = spectrum.shape[1]
    source_bins = np.minimum(np.round(np.arange(bin_count) / factor).astype(int), bin_count - 1)
    gains = np.exp(log_envelope[:, source_bins] - log_envelope)
    return _overlap_add(fft.irfft(spectrum * gains) * window)[: len(samples)]


def _stretch_time(samples: Samples, output_length: int) -> Samples:
    """Time-stretch `samples` to `output_length` by WSOLA.

    Each frame is read near its nominal offset, at the maximum of its cross-correlation with the
    continuation of the previous frame.
    """
    padded = np.pad(samples, (_HOP_SAMPLES + _SEARCH_RADIUS_SAMPLES, 4 * _FRAME_SAMPLES))
    search_length = _HOP_SAMPLES + 2 * _SEARCH_RADIUS_SAMPLES
    frame_starts = [_SEARCH_RADIUS_SAMPLES]
    for frame_index in range(1, output_length // _HOP_SAMPLES + 2):
        nominal_offset = round(frame_index * _HOP_SAMPLES * len(samples) / output_length)
        search_start = min(nominal_offset, len(samples) + _FRAME_SAMPLES)
        continuation_start = frame_starts[-1] + _HOP_SAMPLES
        correlation = np.correlate(
            padded[search_start : search_start + search_length],
            padded[continuation_start : continuation_start + _HOP_SAMPLES],
        )
        frame_starts.append(search_start + int(correlation.argmax()))
    frames = frame_signal(padded, _FRAME_SAMPLES, 1)[frame_starts]
    return _overlap_add(frames * get_hann_window(_FRAME_SAMPLES))[:output_length]


def _overlap_add(windowed_frames: Samples) -> Samples:
    """Sum frames with 50% overlap. The first frame is centered on output sample 0."""
    hops = windowed_frames[:-1, _HOP_SAMPLES:] + windowed_frames[1:, :_HOP_SAMPLES]
    return hops.ravel().astype(np.float32)
