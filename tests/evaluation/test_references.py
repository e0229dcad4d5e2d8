from pathlib import Path

import numpy as np

from intone.corpora import Clip
from intone.evaluation.references import ReferencePool, assign_references, describe_conditioning


def make_clips(speaker, *labels):
    return [Clip("id", Path("a.wav"), "corpus", label, speaker) for label in labels]


def test_sample_reference_draws_every_other_neutral_clip_of_the_speaker():
    clips = make_clips("ann", "neutral", "neutral", "neutral", "anger")
    pool = ReferencePool([*clips, *make_clips("bob", "neutral", "neutral")])
    rng = np.random.default_rng(0)
    for clip in clips:
        references = {pool.sample_reference(clip, rng) for _ in range(50)}
        assert references == set(clips[:3]) - {clip}


def test_assign_references_skips_speakers_whose_missing_reference_would_reveal_a_label():
    enrolled_clips = make_clips("ann", "neutral", "neutral", "anger", None)
    clips = [
        *enrolled_clips,
        *make_clips("bob", "neutral", "anger"),
        *make_clips(None, "neutral", "neutral", "anger"),
    ]
    assert list(assign_references(clips)) == enrolled_clips
    assert assign_references(clips) == assign_references(clips)


def test_describe_conditioning_counts_clips_without_a_reference():
    enrolled_clips = make_clips("ann", "neutral", "neutral", "anger")
    other_clips = make_clips("ann", "anger")
    assert describe_conditioning([enrolled_clips])[1] == []
    clause, (note,) = describe_conditioning([enrolled_clips, other_clips])
    assert clause.startswith("conditioned on")
    assert note.startswith("1 of 4 test clips")
    assert describe_conditioning([other_clips])[0] == "without speaker conditioning"
