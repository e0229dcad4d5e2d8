"""`intone enroll`: create and save a speaker profile."""

import logging
from collections.abc import Sequence
from pathlib import Path

from intone.audio import expand_paths
from intone.errors import AudioError, UsageError
from intone.jobs.writers import check_not_audio_path
from intone.models.store import list_model_files
from intone.recognizer import Recognizer
from intone.results import Failure
from intone.utils.overwrite import OutputGuard

logger = logging.getLogger(__name__)


def create_profile(
    paths: Sequence[str],
    *,
    model: str,
    output: Path | None,
    overwrite: bool,
    channel: str,
    track: int | None,
) -> None:
    """Enroll a speaker and save the profile. The arguments are the options of `intone enroll`.

    Raises:
        AudioError: If an input cannot be read or has too little speech.
        UsageError: If an option is invalid, or `output` is None or must not be overwritten.
    """
    if output is None:
        raise UsageError("-o must be a file: a profile cannot be written to standard output")
    audio_paths = []
    for path in expand_paths(paths):
        if isinstance(path, Failure):
            raise AudioError(path.error, path.file)
        audio_paths.append(path)
    recognizer = Recognizer(model)
    model_files = list_model_files(recognizer.directory)
    OutputGuard([*audio_paths, *model_files], overwrite=overwrite).check_not_input(output)
    check_not_audio_path(output)
    profile = recognizer.enroll(*audio_paths, channel=channel, track=track)
    profile.save(output, overwrite=overwrite)
    logger.info(
        "Saved %s from %.1f s of speech. A profile is personal data.", output, profile.seconds
    )
