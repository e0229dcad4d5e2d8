"""Score labeled clips with saved models, through the prediction pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.corpora import Clip
from intone.corpora.decoding import read_clips
from intone.errors import AudioError, UsageError
from intone.evaluation.predictions import Predictions
from intone.evaluation.reference_profiles import enroll_references
from intone.models import BUNDLED_DIRECTORY
from intone.models.hub import HubReference
from intone.models.scorers import Outputs
from intone.models.store import get_model_name
from intone.recognizer import Recognizer
from intone.utils.parallel import map_in_order
from intone.utils.progress import show_progress

if TYPE_CHECKING:
    from intone.augmentation.conditions import Conditions


def assign_model_names(recognizers: Sequence[Recognizer]) -> dict[str, Recognizer]:
    """Name the models by directory name or, if those are not unique, by path."""
    if not recognizers:
        raise UsageError("model must contain at least one model")
    directories = [recognizer.directory for recognizer in recognizers]
    names = [get_model_name(directory) for directory in directories]
    if len(set(names)) < len(names):
        names = [_get_qualified_name(recognizer) for recognizer in recognizers]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"model {name!r} is listed more than once")
    return dict(zip(names, recognizers, strict=True))


def _get_qualified_name(recognizer: Recognizer) -> str:
    path = recognizer.directory
    if path.parent == BUNDLED_DIRECTORY or HubReference.from_snapshot_directory(path):
        return recognizer.model_location
    return f"{path.parent}/{path.name}"


def predict_clips(recognizer: Recognizer, clips: Sequence[Clip]) -> Predictions:
    """Score `clips` through the prediction pipeline.

    Raises:
        AudioError: If a clip cannot be decoded.
    """

    def decode_all_clips() -> Iterator[tuple[Clip, Samples]]:
        for clip, audio, _ in show_progress(read_clips(clips), "Scoring", len(clips)):
            if isinstance(audio, AudioError):
                raise audio
            yield clip, audio

    return predict_decoded_clips(recognizer, clips, decode_all_clips())


def predict_decoded_clips(
    recognizer: Recognizer,
    clips: Sequence[Clip],
    decoded_clips: Iterable[tuple[Clip, Samples]],
    conditions: Conditions | None = None,
) -> Predictions:
    """Score `decoded_clips`, a subset of `clips` in any order. Rows follow the order of `clips`."""
    config = recognizer.config
    enrolled_recognizers = enroll_references(recognizer, clips, conditions)

    def score_clip(decoded_clip: tuple[Clip, Samples]) -> tuple[Clip, Outputs]:
        clip, audio = decoded_clip
        if conditions:
            audio = conditions(audio)
        clip_recognizer = enrolled_recognizers.get(clip, recognizer)
        recording = clip_recognizer.score(audio, SAMPLE_RATE, threads=1)
        if not recording.segments:
            return clip, {}
        result = clip_recognizer.summarise(recording)
        outputs = {
            "scores": np.array(list(result.scores.values())),
            "ratings": np.array(list(result.ratings.values())),
        }
        if config.second_task:
            outputs["second_logits"] = recording.compute_mean_output("second_logits")
        return clip, outputs

    outputs_by_clip = dict(map_in_order(score_clip, decoded_clips, recognizer.threads))
    scored_clips = [clip for clip in clips if clip in outputs_by_clip]
    output_widths = {
        "scores": len(config.labels),
        "ratings": len(config.ratings),
        "second_logits": sum(map(len, config.second_task.values())),
    }
    matrices = {
        name: np.full((len(scored_clips), width), np.nan, np.float32)
        for name, width in output_widths.items()
    }
    for row, clip in enumerate(scored_clips):
        for name, values in outputs_by_clip[clip].items():
            matrices[name][row] = values
    predictions = Predictions.from_outputs(scored_clips, matrices, config)
    return replace(predictions, thresholds=recognizer.thresholds)
