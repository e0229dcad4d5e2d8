"""The conditions under which a paired difference gets no confidence interval and no verdict."""

from collections.abc import Mapping, Sequence

from intone.corpora import Clip
from intone.evaluation.bootstrap import MIN_RELIABLE_SPEAKERS, PairedDifference


def find_verdict_caveat(clips: Sequence[Clip], overlapping_names: Sequence[str]) -> str | None:
    """Return why a comparison says nothing about new speakers, or None if it does.

    Args:
        clips: The test clips. As in the bootstrap, each with no speaker counts as one speaker.
        overlapping_names: The compared systems that were trained on test clips or speakers.
    """
    reasons = []
    speaker_count = len({clip.speaker or clip for clip in clips})
    if speaker_count < MIN_RELIABLE_SPEAKERS:
        reasons.append(f"fewer than {MIN_RELIABLE_SPEAKERS} test speakers")
    if overlapping_names:
        reasons.append(
            f"test speakers are in the training data of {' and '.join(overlapping_names)}"
        )
    return "; ".join(reasons) or None


def withhold_verdicts(
    differences: Mapping[str, PairedDifference], caveat: str | None
) -> dict[str, PairedDifference]:
    """Return `differences`, by metric, with no intervals and verdicts if there is a `caveat`."""
    if caveat is None:
        return dict(differences)
    return {
        metric: paired | {"interval": None, "verdict": None, "caveat": caveat}
        for metric, paired in differences.items()
    }
