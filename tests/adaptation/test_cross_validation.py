from pathlib import Path

import numpy as np
import pytest

from intone.adaptation.cross_validation import TRAIN_ONLY_FOLD, build_protocol
from intone.corpora import Clip
from intone.corpora.speaker_overlap import SpeakerOverlap


@pytest.mark.parametrize("other_fold", [1, TRAIN_ONLY_FOLD])
@pytest.mark.parametrize(
    ("speakers", "paths", "expected_overlap", "expected_detail"),
    [
        (["a", "a", "b"], "xyz", SpeakerOverlap.INDEPENDENT, ""),
        (["a", "b", "b"], "xyz", SpeakerOverlap.SHARED, ""),
        (["a", None, "b"], "xxz", SpeakerOverlap.UNKNOWN, "recording-independent"),
        ([None, None, None], "xzz", SpeakerOverlap.UNKNOWN, ""),
    ],
)
def test_build_protocol_reports_speaker_overlap(
    speakers, paths, expected_overlap, expected_detail, other_fold
):
    clips = [
        Clip(id=str(index), path=Path(path), corpus="", speaker=speaker)
        for index, (speaker, path) in enumerate(zip(speakers, paths, strict=True))
    ]
    protocol = build_protocol("method", clips, np.array([0, 0, other_fold]))
    assert protocol.speaker_overlap is expected_overlap
    assert protocol.overlap_detail == expected_detail
