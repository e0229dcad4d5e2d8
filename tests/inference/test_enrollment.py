"""Speaker profiles."""

import stat

import numpy as np
import pytest

import intone
from helpers.audio import (
    RATE,
    REPOSITORY_ROOT,
    load_sentence,
    make_silence,
    make_toy_clip,
    write_audio,
)
from intone.inference.enrollment import SPEAKER_BIAS_WEIGHT
from intone.inference.postprocessing import PRIOR_WEIGHT_WITH_PROFILE, compute_temperatures

pytestmark = pytest.mark.slow


def compute_centered_log_scores(result):
    log_scores = np.log(list(result.scores.values()))
    return log_scores - log_scores.mean()


@pytest.fixture
def profile_path(tmp_path, speech_file, run_cli):
    path = tmp_path / "ann.profile"
    assert run_cli("enroll", speech_file, "-o", path).status == 0
    return path


def test_profile_moves_logits_toward_mean_neutral(recognizer):
    samples = load_sentence()[:30_000]
    config = recognizer.config
    profile = recognizer.enroll(samples, sample_rate=RATE)
    unadapted = compute_centered_log_scores(recognizer.predict(samples, RATE))
    adapted = compute_centered_log_scores(recognizer.predict(samples, RATE, speaker=profile))

    temperature = compute_temperatures(config, profile.seconds)
    speaker_bias = SPEAKER_BIAS_WEIGHT * (config.neutral_logits / temperature - unadapted)
    removed_prior = (1 - PRIOR_WEIGHT_WITH_PROFILE) * (config.prior_logits / temperature)
    np.testing.assert_allclose(adapted, unadapted + speaker_bias - removed_prior, atol=0.01)

    # The recognizer does not retain the profile.
    repeated = compute_centered_log_scores(recognizer.predict(samples, RATE))
    np.testing.assert_array_equal(repeated, unadapted)


def test_saved_profile_gives_same_scores_in_cli_api_and_stream(
    profile_path, recognizer, tmp_path, run_cli
):
    audio_path = write_audio(tmp_path / "other.wav", load_sentence(1))
    (record,) = run_cli("predict", audio_path, "--speaker", profile_path, "-f", "jsonl").records
    (result,) = recognizer.predict_all([audio_path], speaker=profile_path)
    assert record == result.to_dict()
    assert record != recognizer.predict(audio_path).to_dict()

    stream = recognizer.stream(RATE, speaker=intone.Profile.load(profile_path))
    final_event = next(event for event in stream.run([load_sentence(1)]) if event.final)
    assert final_event.scores == pytest.approx(result.segments[0].scores, abs=0.03)
    assert stat.S_IMODE(profile_path.stat().st_mode) == 0o600


@pytest.mark.parametrize("recipe", ["default", "gmm"])
def test_profile_works_with_model_trained_later(
    recipe, recognizer, toy_table, small_settings, tmp_path
):
    # This speaker's neutral speech belongs to the class "fast".
    neutral_clips = [make_toy_clip("fast", 0, take) for take in range(3)]
    profile = recognizer.enroll(*neutral_clips, sample_rate=RATE)
    settings = small_settings if recipe == "default" else {"baseline.components": 8}
    label_map = {"plain": "neutral"}
    intone.train(
        toy_table, tmp_path, recipe=recipe, settings=settings, folds=2, label_map=label_map
    )
    trained = intone.load(tmp_path)
    assert trained.predict(neutral_clips[0], RATE).emotion == "fast"
    assert trained.predict(neutral_clips[0], RATE, speaker=profile).emotion == "neutral"


def test_profile_errors_name_cause_and_modify_no_file(profile_path, speech_file, tmp_path, run_cli):
    profile_content = profile_path.read_bytes()
    audio_content = speech_file.read_bytes()
    silent_path = write_audio(tmp_path / "silent.wav", make_silence(3))
    short_path = write_audio(tmp_path / "short.wav", load_sentence()[:10_000])
    truncated_path = tmp_path / "truncated.profile"
    truncated_path.write_bytes(profile_content[:5000])
    version_1_model = REPOSITORY_ROOT / "tests/stored/v1/gmm"
    enroll = ["enroll", "-m", "fast"]
    predict = ["predict", speech_file, "-m", "fast", "--speaker"]
    cases = [
        ([*enroll, speech_file, "-o", profile_path], "--overwrite"),
        ([*enroll, speech_file, "-o", speech_file, "--overwrite"], "one of the inputs"),
        (
            [*enroll, speech_file, silent_path, "-o", profile_path, "--overwrite"],
            "silent.wav: no speech",
        ),
        ([*enroll, short_path, "-o", profile_path, "--overwrite"], "at least 1 s"),
        ([*predict, speech_file], "not a speaker profile"),
        ([*predict, truncated_path], "not a speaker profile"),
        ([*predict, tmp_path / "missing"], "no profile"),
        ([*predict, profile_path, "--channel=each"], "one speaker"),
        ([*predict, profile_path, "-o", profile_path, "-fcsv"], "one of the inputs"),
        ([*predict, profile_path, "--model", version_1_model], "neutral class"),
    ]
    for arguments, message in cases:
        run = run_cli(*arguments)
        assert run.status != 0
        assert message in run.err
    assert profile_path.read_bytes() == profile_content
    assert speech_file.read_bytes() == audio_content
