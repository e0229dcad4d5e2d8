"""Cheap, stable provisional results for an utterance that has not ended."""

from intone.audio import SAMPLE_RATE
from intone.inference.postprocessing import DecisionRule, ScoredSegment
from intone.inference.scoring import SegmentScorer
from intone.results import Segment
from intone.vad.utterance import Utterance

_WINDOW_SAMPLES = SAMPLE_RATE  # the input of a forward pass: the latest speech
_INTERVAL_TOLERANCE_SECONDS = 0.1  # an utterance's end is rounded to frames, and trimmed
_MAX_HISTORY_SECONDS = 2.0  # cap on the weight of all earlier speech in the moving average
_HYSTERESIS_MARGIN = 0.2


class RunningScore:
    """A moving average of one utterance's outputs, with one forward pass per `rescore_seconds`."""

    def __init__(self, rescore_seconds: float) -> None:
        self._min_new_seconds = rescore_seconds - _INTERVAL_TOLERANCE_SECONDS
        self._previous: ScoredSegment | None = None

    def is_outdated(self, utterance: Utterance) -> bool:
        """Return whether `utterance` has enough new speech for another forward pass."""
        return self._previous is None or utterance.end - self._previous.end >= self._min_new_seconds

    def __call__(self, utterance: Utterance, scorer: SegmentScorer) -> ScoredSegment:
        """Return the average outputs for `utterance`, which extends that of the previous call."""
        previous = self._previous
        if previous is not None and not self.is_outdated(utterance):
            return previous
        sample_count = len(utterance.samples)
        window_start = max(0, sample_count - _WINDOW_SAMPLES)
        window = scorer.score_unsplit(utterance.slice_samples(window_start, sample_count))
        outputs = {
            name: values for name, values in window.outputs.items() if name in ("logits", "ratings")
        }
        if previous is not None:
            history_seconds = min(previous.duration, _MAX_HISTORY_SECONDS)
            # The window stands for all the speech since the previous pass.
            new_seconds = max(window.duration, utterance.end - previous.end)
            weight = new_seconds / (new_seconds + history_seconds)
            outputs = {
                name: weight * values + (1 - weight) * previous.outputs[name]
                for name, values in outputs.items()
            }
        self._previous = ScoredSegment(**utterance.get_span_fields(), outputs=outputs)
        return self._previous


def apply_hysteresis(
    candidate: Segment, previous: Segment | None, decision_rule: DecisionRule
) -> Segment:
    """Return `candidate`, or `previous` if the emotion would change by under _HYSTERESIS_MARGIN."""
    if previous is None or candidate.emotion == previous.emotion:
        return candidate
    margin = decision_rule.compute_margin(candidate.scores, candidate.emotion, previous.emotion)
    return candidate if margin >= _HYSTERESIS_MARGIN else previous
