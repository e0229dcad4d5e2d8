"""The temperature and class priors of an adapted model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intone.adaptation.active_learning import SAMPLING_COLUMN, is_random_sample
from intone.corpora import Clip
from intone.evaluation.calibration import fit_calibration
from intone.inference.change_points import REFERENCE_DURATION_SECONDS
from intone.inference.postprocessing import compute_temperatures
from intone.models import ModelConfig
from intone.utils.arrays import Matrix

# The fitted log temperature is shrunk toward this prior, which has the weight of this many clips.
_PRIOR_TEMPERATURE = 0.12
_PRIOR_TEMPERATURE_CLIPS = 10


def calibrate_adapted_model(
    config: ModelConfig, held_out_logits: Matrix, clips: Sequence[Clip], speech_seconds: Matrix
) -> ModelConfig:
    """Fit the temperature and the class priors.

    The priors are uniform, unless `intone label` marked some clips as randomly sampled: then
    they are those clips' class frequencies, with add-one smoothing.

    Args:
        config: The parent's configuration, with the adapted model's labels.
        held_out_logits: One row per clip; NaN for a clip that was never tested.
        clips: The labeled clips.
        speech_seconds: The speech duration of each clip.

    Returns:
        A copy of `config` with the new calibration.
    """
    unbiased_clips = [
        clip
        for index, clip in enumerate(clips)
        if is_random_sample(clip.columns) and not np.isnan(held_out_logits[index, 0])
    ]
    config = fit_calibration(config, held_out_logits, clips, speech_seconds)
    fitted_weight = len(unbiased_clips) / (len(unbiased_clips) + _PRIOR_TEMPERATURE_CLIPS)
    temperature = config.temperature**fitted_weight * _PRIOR_TEMPERATURE ** (1 - fitted_weight)
    config = replace(config, temperature=round(temperature, 4), prior_logits=[])

    sampled_labels = [clip.label for clip in unbiased_clips if SAMPLING_COLUMN in clip.columns]
    if not sampled_labels:
        return config
    log_counts = np.log([sampled_labels.count(label) + 1 for label in config.labels])
    reference_temperature = compute_temperatures(config, REFERENCE_DURATION_SECONDS)
    prior_logits = (log_counts - log_counts.mean()) * reference_temperature
    neutral_logits = []
    if config.neutral_logits:
        neutral_logits = (config.neutral_logits + prior_logits).round(4).tolist()
    return replace(
        config, prior_logits=prior_logits.round(4).tolist(), neutral_logits=neutral_logits
    )
