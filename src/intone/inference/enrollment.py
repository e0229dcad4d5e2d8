"""Speaker enrollment: build a profile from neutral speech, and apply it to a model."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import cast

import numpy as np

from intone.audio import Recording
from intone.errors import AudioError, UsageError
from intone.features import FEATURE_SETS
from intone.inference.postprocessing import LogitAdjustment
from intone.inference.scoring import SegmentScorer
from intone.models import ModelConfig
from intone.models.profile import PROFILE_WINDOW_SECONDS, FeatureKey, Profile
from intone.models.scorers import NetworkScorer, Scorer, split_into_windows
from intone.utils.arrays import Matrix
from intone.vad.multichannel import ChannelMode, ChannelSegmenter
from intone.vad.segmenter import MAX_MARGIN_SECONDS
from intone.vad.utterance import Utterance

MIN_SPEECH_SECONDS = 1
MAX_SPEECH_SECONDS = 60  # audio after this much speech is not read
# A few clips reflect their lexical content as well as their speaker, so the bias is shrunk.
SPEAKER_BIAS_WEIGHT = 0.75
_BUILT_IN_FEATURE_SETS = ("whisper-80", "aromi", "lfbe", "mfcc")  # cover every built-in recipe


def enroll_speaker(
    recordings: Iterable[Recording],
    channel: ChannelMode,
    feature_set: str,
    min_speech_seconds: float = MIN_SPEECH_SECONDS,
) -> Profile:
    """Build a profile from one speaker's neutral speech.

    Args:
        recordings: Read in order, until there is `MAX_SPEECH_SECONDS` of speech.
        channel: The channel that contains the speaker.
        feature_set: The current model's feature set, stored in addition to the built-in ones.
        min_speech_seconds: The minimum total duration of speech.

    Raises:
        AudioError: If a recording is unreadable or has no speech, or there is too little in total.
        UsageError: If `channel` is "each".
    """
    check_single_speaker_channel(channel)
    utterances = []
    speech_seconds = 0.0
    for utterance in _iter_utterances(recordings, channel):
        utterances.append(utterance)
        speech_seconds += utterance.duration
        if speech_seconds >= MAX_SPEECH_SECONDS:
            break
    if speech_seconds < min_speech_seconds:
        raise AudioError(
            f"enrollment requires at least {min_speech_seconds:g} s of speech; "
            f"found {speech_seconds:.1f} s"
        )
    feature_windows: dict[FeatureKey, list[Matrix]] = {}
    for name in dict.fromkeys([*_BUILT_IN_FEATURE_SETS, feature_set]):
        feature_windows[name, False] = _extract_features(utterances, name, 0.0)
        feature_windows[name, True] = _extract_features(utterances, name, MAX_MARGIN_SECONDS)
    return Profile(speech_seconds, feature_windows)


def check_single_speaker_channel(channel: ChannelMode) -> None:
    """Raise UsageError if `channel` is "each", which a speaker profile does not support."""
    if channel == "each":
        raise UsageError(
            "channel must be a channel index or 'mix', not 'each': a profile describes one speaker"
        )


def is_speaker_conditioned(scorer: Scorer) -> bool:
    """Return whether `scorer` runs a network trained with `encoder.speaker_conditioning`."""
    return isinstance(scorer, NetworkScorer) and scorer.is_speaker_conditioned


def apply_profile(
    profile: Profile, scorer: SegmentScorer, adjustment: LogitAdjustment
) -> LogitAdjustment:
    """Return `adjustment` with the speaker's embedding for a conditioned model, or else a bias.

    Raises:
        UsageError: If the model does not support profiles, or `profile` lacks its feature set.
    """
    if is_speaker_conditioned(scorer.scorer):
        embedding = _compute_mean_output(
            profile, scorer.scorer, scorer.config, "reference_embedding"
        )
        return replace(adjustment, speaker_embedding=tuple(embedding.tolist()))
    bias = _compute_speaker_bias(profile, scorer.scorer, scorer.config)
    return replace(adjustment, speaker_bias=tuple(bias.tolist()))


def condition_scorer(scorer: SegmentScorer, adjustment: LogitAdjustment) -> SegmentScorer:
    """Return a scorer that shares the weights and uses any speaker embedding of `adjustment`."""
    if not adjustment.speaker_embedding:
        return scorer
    network = copy(cast("NetworkScorer", scorer.scorer))
    network.bound_inputs = {"speaker": np.array([adjustment.speaker_embedding], np.float32)}
    return replace(scorer, scorer=network)


def _compute_speaker_bias(profile: Profile, scorer: Scorer, config: ModelConfig) -> Matrix:
    """Return a logit bias that moves the speaker's neutral logits toward the training mean.

    For a linear head, this equals subtracting the speaker's mean embedding and adding the mean
    neutral embedding.

    Raises:
        UsageError: If the model has no neutral statistics, or `profile` lacks its feature set.
    """
    if not config.neutral_logits:
        raise UsageError(
            "this model does not support speaker profiles: it must have a neutral class and be "
            "trained with Intone 0.2 or later, or adapted with `intone adapt`"
        )
    speaker_logits = _compute_mean_output(profile, scorer, config, "logits")
    centered_logits = speaker_logits - speaker_logits.mean()
    return (SPEAKER_BIAS_WEIGHT * (config.neutral_logits - centered_logits)).astype(np.float32)


def _compute_mean_output(
    profile: Profile, scorer: Scorer, config: ModelConfig, output_name: str
) -> Matrix:
    """Return the duration-weighted mean of one raw output over the windows of `profile`."""
    has_margins = config.margin_seconds > MAX_MARGIN_SECONDS / 2
    windows = profile.feature_windows.get((config.features, has_margins))
    if not windows:
        raise UsageError(
            f"the speaker profile has no {config.features} features; enroll again with this model"
        )
    outputs = [scorer.from_features(window)[output_name][0] for window in windows]
    return np.average(outputs, axis=0, weights=[len(window) for window in windows])


def _extract_features(
    utterances: Sequence[Utterance], feature_set: str, margin_seconds: float
) -> list[Matrix]:
    features = []
    for utterance in utterances:
        samples = utterance.add_margins(margin_seconds).samples
        for window in split_into_windows(samples, PROFILE_WINDOW_SECONDS):
            features.append(FEATURE_SETS[feature_set](window))
    return features


def _iter_utterances(recordings: Iterable[Recording], channel: ChannelMode) -> Iterator[Utterance]:
    for recording in recordings:
        has_speech = False
        with recording.attach_name_to_errors():
            for utterance in ChannelSegmenter(channel).run(recording.iter_blocks()):
                has_speech = True
                yield utterance
            if not has_speech:
                raise AudioError("no speech detected; cannot enroll")
