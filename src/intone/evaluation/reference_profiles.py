"""Enrolling each test clip's reference, so that a conditioned model is scored as it is used."""

import logging
from collections.abc import Callable, Sequence

from intone.audio import SAMPLE_RATE, Samples
from intone.audio.input_forms import open_audio
from intone.corpora import Clip
from intone.corpora.decoding import read_clips
from intone.errors import AudioError
from intone.evaluation.references import assign_references
from intone.inference.enrollment import enroll_speaker
from intone.recognizer import Recognizer

logger = logging.getLogger(__name__)


def needs_references(recognizer: Recognizer) -> bool:
    """Return whether `recognizer` is speaker-conditioned and has no profile bound."""
    return recognizer.is_speaker_conditioned and not recognizer.logit_adjustment.has_profile


def enroll_references(
    recognizer: Recognizer,
    clips: Sequence[Clip],
    transform: Callable[[Samples], Samples] | None = None,
) -> dict[Clip, Recognizer]:
    """Return, for each clip that has a reference in `clips`, a recognizer with its profile.

    Args:
        recognizer: The model. The result is empty unless it `needs_references`.
        clips: The test clips.
        transform: The evaluation conditions, which apply to the references too.
    """
    if not needs_references(recognizer):
        return {}
    references = assign_references(clips)
    enrolled_recognizers = {}
    for reference, audio, _ in read_clips(dict.fromkeys(references.values())):
        try:
            if isinstance(audio, AudioError):
                raise audio
            recording = open_audio(transform(audio) if transform else audio, SAMPLE_RATE)
            # Training accepts a reference of any duration, so evaluation does too.
            profile = enroll_speaker(
                [recording], "mix", recognizer.config.features, min_speech_seconds=0
            )
        except AudioError as error:
            logger.warning(
                "%s: %s. The clips that it is the reference of are scored without conditioning",
                reference.id,
                error.cause,
            )
        else:
            enrolled_recognizers[reference] = recognizer.adapted(profile)
    return {
        clip: enrolled_recognizers[reference]
        for clip, reference in references.items()
        if reference in enrolled_recognizers
    }
