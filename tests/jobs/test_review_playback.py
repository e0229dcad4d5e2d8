"""The playback copies that `intone review` writes next to its page."""

import numpy as np
import pytest

import intone
from helpers.audio import load_sentence, write_audio

pytestmark = pytest.mark.slow


def test_review_copies_only_unplayable_audio_and_deletes_only_unused_copies(tmp_path, recognizer):
    speech = load_sentence()[:16_000]
    write_audio(tmp_path / "plain.wav", speech)
    adpcm_path = write_audio(tmp_path / "adpcm.wav", speech, "adpcm_ima_wav")
    directory = tmp_path / "out/playback"
    intone.review(tmp_path, tmp_path / "out", model=recognizer)
    (copy_path,) = directory.iterdir()
    copy_time = copy_path.stat().st_mtime_ns

    # The report is inside the input directory, but its copies are not inputs.
    assert len(intone.review(tmp_path, tmp_path / "out", model=recognizer)) == 2
    assert copy_path.stat().st_mtime_ns == copy_time

    adpcm_path.unlink()
    (directory / "notes.audio").write_text("a user's file")
    intone.review(tmp_path, tmp_path / "out", model=recognizer)
    assert [path.name for path in directory.iterdir()] == ["notes.audio"]


@pytest.mark.parametrize(
    ("channel_gains", "expected_copy_count"), [([1, 0], 0), ([1, -1], 1), ([2**15], 1)]
)
def test_review_copies_audio_that_would_cancel_or_clip(
    channel_gains, expected_copy_count, tmp_path, recognizer
):
    samples = np.outer(channel_gains, load_sentence()[:16_000])
    path = write_audio(tmp_path / "call.wav", samples, "pcm_f32le")
    intone.review(path, tmp_path, model=recognizer)
    assert len(list(tmp_path.glob("playback/*"))) == expected_copy_count
