"""A running estimate of each speaker's usual logits, which corrects for their speaking style.

A lively or flat voice shifts the logits of everything that the speaker says. Most speech is
neutral, so the median of a speaker's earlier segments estimates that offset. A recording can also
be emotional throughout, so the correction is capped, and grows with the amount of speech.

Only earlier segments are used. A stream therefore gives the same scores as its file.
"""

from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from intone.inference.postprocessing import LogitAdjustment, ScoredSegment
from intone.models import ModelConfig
from intone.results import Track
from intone.utils.arrays import Matrix

# The correction is zero until a speaker has this much speech, so that a short emotional message
# keeps its label. It then grows linearly, and is complete at FULL_CORRECTION_SECONDS.
MIN_SPEECH_SECONDS = 30.0
FULL_CORRECTION_SECONDS = 60.0
# Bounds the time and memory per segment; about ten minutes of one speaker's speech.
_MAX_HISTORY_SEGMENTS = 256


class SpeakerBaselines:
    """The baselines of one recording or stream: one for each channel and speaker.

    They have no effect if the model has no `max_baseline_shift`, or if `adjustment` disables them
    or holds a speaker profile.
    """

    def __init__(self, config: ModelConfig, adjustment: LogitAdjustment) -> None:
        self._max_shift = config.max_baseline_shift * config.temperature
        target_logits = config.baseline_logits or config.neutral_logits
        self._is_enabled = bool(
            self._max_shift
            and target_logits
            and adjustment.use_speaker_baseline
            and not adjustment.has_profile
        )
        self._target_logits = np.array(target_logits, np.float32)
        self._histories: dict[Track, deque[tuple[float, Matrix]]] = defaultdict(
            lambda: deque(maxlen=_MAX_HISTORY_SEGMENTS)
        )
        self._shifts: dict[Track, Matrix] = {}

    def correct_segment(self, segment: ScoredSegment) -> ScoredSegment:
        """Return `segment` with its speaker's current baseline removed from the logits."""
        shift = self._shifts.get((segment.channel, segment.speaker))
        if shift is None:
            return segment
        logits = segment.outputs["logits"] + shift
        return replace(segment, outputs=segment.outputs | {"logits": logits})

    def add_segment(self, segment: ScoredSegment) -> None:
        """Update the baseline of the segment's speaker. Pass uncorrected segments, in order."""
        if not self._is_enabled:
            return
        track = (segment.channel, segment.speaker)
        logits = segment.outputs["logits"]
        history = self._histories[track]
        history.append((segment.duration, logits - logits.mean()))
        durations, logit_rows = map(np.array, zip(*history, strict=True))
        growth_seconds = durations.sum() - MIN_SPEECH_SECONDS
        if growth_seconds <= 0:
            return
        growth = min(1.0, growth_seconds / (FULL_CORRECTION_SECONDS - MIN_SPEECH_SECONDS))
        medians = np.quantile(logit_rows, 0.5, axis=0, weights=durations, method="inverted_cdf")
        shift = (self._target_logits - medians).clip(-self._max_shift, self._max_shift)
        self._shifts[track] = (growth * shift).astype(np.float32)
