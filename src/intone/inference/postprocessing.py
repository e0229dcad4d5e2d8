"""Convert logits to scores: temperature, speaker bias, class priors and thresholding.

Everything here is a pure function of the raw outputs. It reads no audio and runs no network.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from intone.models import ModelConfig
from intone.models.scorers import Outputs
from intone.results import Segment, Span
from intone.utils.arrays import Matrix, softmax

# The learned prior favors neutral mainly to allow for unseen speakers. With a speaker profile,
# this weight keeps the neutral rate on conversation unchanged and greatly improves recall.
PRIOR_WEIGHT_WITH_PROFILE = 0.25
MIN_DURATION_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class ScoredSegment(Span):
    """A segment with the model's raw outputs.

    Attributes:
        outputs: Any of "logits", "second_logits", "ratings" and "embedding", each of shape
            (size,), and "attention", of shape (steps,), averaged over the pooling heads.
    """

    outputs: Outputs


@dataclass(frozen=True)
class LogitAdjustment:
    """Per-class corrections from a speaker profile and user priors. An empty tuple means none.

    Attributes:
        speaker_bias: Added to the logits before temperature scaling.
        log_priors: Added after temperature scaling, replacing the model's learned priors.
        use_speaker_baseline: Whether `SpeakerBaselines` may correct the logits.
        speaker_embedding: For a speaker-conditioned model, the profile's embedding. It replaces
            `speaker_bias`, and is an input of the network.
    """

    speaker_bias: tuple[float, ...] = ()
    log_priors: tuple[float, ...] = ()
    use_speaker_baseline: bool = True
    speaker_embedding: tuple[float, ...] = ()

    @property
    def has_profile(self) -> bool:
        """Whether a speaker profile is applied."""
        return bool(self.speaker_bias or self.speaker_embedding)


@dataclass(frozen=True)
class DecisionRule:
    """Chooses the reported class from the scores.

    A class that reaches its own threshold is reported even if another class scores higher; of
    several such classes, the highest-scoring one is. Otherwise the top class is reported, unless
    it has a threshold or is below `min_confidence`.

    Attributes:
        min_confidence: The minimum score of a class that has no threshold.
        thresholds: Per-class decision thresholds.
    """

    min_confidence: float = 0.0
    thresholds: Mapping[str, float] = field(default_factory=dict)

    def select_emotion(self, scores: Mapping[str, float]) -> str | None:
        """Return the class to report, or None to abstain."""
        if not scores:
            return None
        detected = [label for label, minimum in self.thresholds.items() if scores[label] >= minimum]
        emotion = max(detected or scores, key=scores.__getitem__)
        is_accepted = scores[emotion] >= self.thresholds.get(emotion, self.min_confidence)
        return emotion if is_accepted else None

    def compute_margin(
        self, scores: Mapping[str, float], selected: str | None, rejected: str | None
    ) -> float:
        """Return the score difference by which `selected` is preferred to `rejected`.

        An abstention (None) competes with the score `min_confidence`. The margin is infinite if
        a threshold decides between them.
        """
        if self.thresholds.keys() & {
            selected,
            rejected,
            max(scores, key=scores.__getitem__, default=None),
        }:
            return np.inf

        def get_score(emotion: str | None) -> float:
            return self.min_confidence if emotion is None else scores[emotion]

        return get_score(selected) - get_score(rejected)


def postprocess_segment(
    scored: ScoredSegment,
    config: ModelConfig,
    adjustment: LogitAdjustment,
    decision_rule: DecisionRule,
) -> Segment:
    """Convert a segment's raw outputs to scores, ratings and a label.

    Args:
        scored: The segment. Its duration determines the temperature.
        config: The configuration of the model that scored it.
        adjustment: Speaker bias and priors.
        decision_rule: Chooses the label.
    """
    scores = {}
    if config.labels:
        logits = scored.outputs["logits"]
        probabilities = compute_probabilities(logits, scored.duration, config, adjustment)
        scores = dict(zip(config.labels, probabilities.tolist(), strict=True))
    ratings = {}
    if config.ratings:
        lower, upper = config.rating_range or (-np.inf, np.inf)
        clipped_ratings = scored.outputs["ratings"].clip(lower, upper)
        ratings = dict(zip(config.ratings, clipped_ratings.tolist(), strict=True))
    return classify_span(scored, scores, ratings, decision_rule)


def classify_span(
    span: Span, scores: dict[str, float], ratings: dict[str, float], decision_rule: DecisionRule
) -> Segment:
    """Return `span` as a Segment with the class that `decision_rule` selects."""
    emotion = decision_rule.select_emotion(scores)
    confidence = max(scores.values(), default=None) if emotion is None else scores[emotion]
    return Segment(
        **span.get_span_fields(),
        emotion=emotion,
        confidence=confidence,
        scores=scores,
        ratings=ratings,
    )


def compute_temperatures(config: ModelConfig, seconds: float | Matrix) -> Matrix:
    """Return softmax temperatures, shape (..., 1), for segments that last `seconds`.

    The temperature rises as the duration falls: networks are overconfident on short segments.
    """
    ratio = config.half_confidence_seconds / np.maximum(seconds, MIN_DURATION_SECONDS)
    return np.asarray(config.temperature * (1 + ratio), np.float32)[..., None]


def compute_probabilities(
    logits: Matrix,
    seconds: float | Matrix,
    config: ModelConfig,
    adjustment: LogitAdjustment | None = None,
) -> Matrix:
    """Convert logits to calibrated class probabilities.

    Args:
        logits: Shape (..., class_count). They include the model's learned prior.
        seconds: Speech duration of each row of `logits`.
        config: Provides the temperature and the learned prior.
        adjustment: Speaker bias and priors, if any.

    Returns:
        Probabilities with the shape of `logits`.
    """
    adjustment = adjustment or LogitAdjustment()
    logits = logits + compute_logit_offset(config, adjustment)
    log_priors = np.array(adjustment.log_priors or 0, np.float32)
    return softmax(logits / compute_temperatures(config, seconds) + log_priors)


def compute_logit_offset(config: ModelConfig, adjustment: LogitAdjustment) -> Matrix:
    """Return what is added to the logits before temperature scaling."""
    if adjustment.log_priors:
        learned_prior_weight = 0.0
    elif adjustment.speaker_bias:
        learned_prior_weight = PRIOR_WEIGHT_WITH_PROFILE
    else:
        learned_prior_weight = 1.0
    learned_prior = np.array(config.prior_logits or 0, np.float32)
    speaker_bias = np.array(adjustment.speaker_bias or 0, np.float32)
    return speaker_bias - (1 - learned_prior_weight) * learned_prior
