"""A speaker-conditioned model, from `train` through `enroll` to every way of predicting."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence, write_audio
from helpers.server import run_test_server, upload_audio
from helpers.training import SMALL_SYSTEM_SETTINGS, skip_report, write_transformed_table
from intone.features import FEATURE_SETS

pytestmark = pytest.mark.slow

SETTINGS = SMALL_SYSTEM_SETTINGS["aromi"] | {
    "encoder.speaker_conditioning": True,
    "encoder.prosody": True,
    "pooling.attention_dropout": 0.1,
    "tasks.second": "gender,session",
    "tasks.second_weights": "1,0.1",
    "tasks.main_weight": 0.9,
    "training.max_steps": 60,
    "training.keep": "last",
}


@pytest.fixture(scope="module")
def run(toy_table, tmp_path_factory):
    """Train a VGG network with every proposal of the papers, and enroll one speaker."""
    directory = tmp_path_factory.mktemp("conditioned")
    table = write_transformed_table(
        toy_table,
        directory / "labels.csv",
        lambda row: row | {"label": row["label"].replace("plain", "neutral")},
    )
    with skip_report():
        evaluation = intone.train(
            table, directory / "model", recipe="aromi", settings=SETTINGS, folds=1
        )
    recognizer = intone.load(directory / "model")
    neutral_paths = sorted(toy_table.parent.glob("audio/plain/s00_*.wav"))
    profile = recognizer.enroll(*neutral_paths)
    audio_path = write_audio(directory / "speech.wav", load_sentence()[:24_000])
    return SimpleNamespace(
        table=table,
        evaluation=evaluation,
        recognizer=recognizer,
        neutral_paths=neutral_paths,
        profile=profile,
        audio_path=audio_path,
        expected_scores=recognizer.predict(audio_path, speaker=profile).scores,
    )


def test_train_reports_conditioning_and_every_auxiliary_task(run):
    assert run.evaluation.ua > 0.7
    assert "conditioned on another neutral clip" in run.evaluation.protocol
    assert list(run.evaluation.second_task) == ["gender", "session"]


def test_profile_conditions_a_copy_and_adds_no_bias(run):
    adjustment = run.recognizer.adapted(run.profile).logit_adjustment
    assert adjustment.speaker_embedding
    assert not adjustment.speaker_bias
    assert run.recognizer.predict(run.audio_path).scores != run.expected_scores


def test_conditioned_prediction_equals_torch_on_the_joined_profile(run):
    import torch
    from safetensors.torch import load_file

    from intone.training.network_builder import build_network
    from intone.training.recipe_loading import load_recipe

    config = run.recognizer.config
    network = build_network(load_recipe("aromi", SETTINGS), {"logits": 3, "second_logits": 5})
    network.load_state_dict(load_file(run.recognizer.directory / "weights.safetensors"))
    reference = torch.from_numpy(np.vstack(run.profile.feature_windows[config.features, False]))
    samples = load_sentence()
    (segment,) = run.recognizer.adapted(run.profile).score(samples[:24_000], RATE).segments
    speech = samples[round(segment.start * RATE) : round(segment.end * RATE)]
    features = torch.from_numpy(FEATURE_SETS[config.features](speech))
    with torch.no_grad():
        conditioned = network.eval()(features[None], references=reference[None])["logits"][0]
        unconditioned = network(features[None])["logits"][0]
    np.testing.assert_allclose(segment.outputs["logits"], conditioned, atol=1e-3)
    assert (conditioned - unconditioned).abs().max() > 0.05


def test_enroll_and_predict_commands_equal_python(run, tmp_path, run_cli):
    model_options = ("--model", run.recognizer.directory)
    profile_path = tmp_path / "ann.profile"
    assert run_cli("enroll", *run.neutral_paths, *model_options, "-o", profile_path).status == 0
    (record,) = run_cli(
        "predict", run.audio_path, *model_options, "--speaker", profile_path, "-f", "jsonl"
    ).records
    assert record["scores"] == pytest.approx(run.expected_scores, abs=2e-4)


def test_pickled_recognizer_keeps_the_conditioning(run):
    recognizer = pickle.loads(pickle.dumps(run.recognizer.adapted(run.profile)))
    assert recognizer.predict(run.audio_path).scores == run.expected_scores


def test_stream_is_conditioned_like_predict(run):
    samples = load_sentence()[:24_000]
    stream = run.recognizer.stream(RATE, speaker=run.profile)
    final_event = list(stream.run([samples]))[-1]
    expected = run.recognizer.predict(samples, RATE, speaker=run.profile).scores
    assert final_event.scores == pytest.approx(expected, abs=1e-6)


def test_service_is_conditioned_like_predict(run, tmp_path):
    run.profile.save(tmp_path / "ann.profile")
    with run_test_server(run.recognizer, profile_directory=tmp_path) as address:
        response = upload_audio(address, run.audio_path.read_bytes(), params={"speaker": "ann"})
    assert response.json()["scores"] == pytest.approx(run.expected_scores, abs=2e-4)


def test_conditioned_profile_excludes_diarization(run):
    with pytest.raises(intone.UsageError, match="one speaker"):
        run.recognizer.predict(run.audio_path, speaker=run.profile, diarize=True)


def test_evaluate_conditions_clips_only_if_speakers_are_known(run, tmp_path):
    where = {"gender": "f"}
    conditioned = intone.evaluate(run.table, run.recognizer, where=where)
    anonymous_table = write_transformed_table(
        run.table, tmp_path / "labels.csv", lambda row: row | {"speaker": ""}
    )
    unconditioned = intone.evaluate(anonymous_table, run.recognizer, where=where)
    assert "conditioned on another neutral clip" in conditioned.protocol
    assert "without speaker conditioning" in unconditioned.protocol
    assert conditioned.calibration_error != unconditioned.calibration_error
