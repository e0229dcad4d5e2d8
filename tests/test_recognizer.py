"""`Recognizer`: input forms, channels, threads and pickling."""

import inspect
import io
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, REPOSITORY_ROOT, load_sentence, make_silence, write_audio
from intone.options import PredictArguments


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast", threads=1)


@pytest.fixture(scope="module")
def pcm_samples():
    return (load_sentence()[:24_000] * 2**15).astype("<i2")


@pytest.fixture(scope="module")
def call_samples():
    """A stereo call whose channels speak in turn; the second is 20 dB quieter."""
    first = load_sentence(0)
    second = load_sentence(1) / 10
    left = np.concatenate([first, make_silence(1), np.zeros_like(second)])
    right = np.concatenate([np.zeros_like(first), make_silence(1), second])
    return np.stack([left, right])


# Each returns the audio argument and any keywords, from the samples and a WAV file of them.
INPUT_FORMS = {
    "path": lambda samples, path: (path, {}),
    "file bytes": lambda samples, path: (path.read_bytes(), {}),
    "file object": lambda samples, path: (io.BytesIO(path.read_bytes()), {}),
    "array": lambda samples, path: (samples, {"sample_rate": RATE}),
    "pair": lambda samples, path: ((samples, RATE), {}),
    "pcm bytes": lambda samples, path: (samples.tobytes(), {"sample_rate": RATE}),
    "encoding": lambda samples, path: (
        (samples / 2**15).astype("<f4").tobytes(),
        {"encoding": "f32le"},
    ),
    "decoded dict": lambda samples, path: ({"array": samples, "sampling_rate": RATE}, {}),
    "bytes dict": lambda samples, path: ({"bytes": path.read_bytes(), "path": "gone.wav"}, {}),
    "path dict": lambda samples, path: ({"bytes": None, "path": str(path)}, {}),
}


@pytest.fixture(scope="module")
def expected_outputs(fast_recognizer, pcm_samples):
    return {
        "scores": fast_recognizer.predict(pcm_samples, RATE).scores,
        "embedding": fast_recognizer.embed(pcm_samples, RATE),
        "seconds": fast_recognizer.enroll(pcm_samples, sample_rate=RATE).seconds,
    }


@pytest.mark.parametrize("form", INPUT_FORMS)
def test_methods_accept_same_input_forms(
    form, fast_recognizer, pcm_samples, expected_outputs, tmp_path
):
    path = write_audio(tmp_path / "a.wav", pcm_samples / 2**15)
    audio, options = INPUT_FORMS[form](pcm_samples, path)
    assert fast_recognizer.predict(audio, **options).scores == expected_outputs["scores"]
    (result,) = fast_recognizer.predict_all([audio], **options)
    assert result.scores == expected_outputs["scores"]
    embedding = fast_recognizer.embed(audio, **options)
    np.testing.assert_array_equal(embedding, expected_outputs["embedding"])
    assert fast_recognizer.enroll(audio, **options).seconds == expected_outputs["seconds"]


def test_sample_rate_is_fallback_for_multiple_inputs(fast_recognizer, pcm_samples, tmp_path):
    path = write_audio(tmp_path / "a.wav", pcm_samples / 2**15)
    inputs = [pcm_samples, (pcm_samples, RATE), path, path.read_bytes()]
    results = fast_recognizer.predict_all(inputs, sample_rate=2 * RATE)
    assert [result.duration for result in results] == [0.75, 1.5, 1.5, 1.5]
    assert fast_recognizer.enroll(pcm_samples, path, sample_rate=RATE).seconds > 2
    with pytest.raises(intone.UsageError, match="sample_rate=8000 conflicts"):
        fast_recognizer.predict((pcm_samples, RATE), 8000)


@pytest.mark.parametrize(
    "batch",
    [
        np.zeros((4, 1, 8000)),
        np.zeros((65, 8000)),
        [np.zeros(8000), np.zeros(9000)],
        [np.zeros(8000)] * 3,
        [np.zeros((1, 8000))] * 2,
    ],
    ids=["3-D", "65 rows", "ragged list", "three arrays", "list of 2-D arrays"],
)
@pytest.mark.parametrize("method", ["predict", "embed", "enroll"])
def test_single_recording_methods_reject_batch(method, batch, fast_recognizer):
    with pytest.raises(intone.AudioError, match=r"expected one recording.*predict_all"):
        getattr(fast_recognizer, method)(batch, sample_rate=RATE)


def stack_clips(row_count):
    """Return an array of shape (row_count, samples) with different speech in each row."""
    clips = [load_sentence(index % 2)[3000 * index :][:24_000] for index in range(row_count)]
    return np.stack(clips)


@pytest.mark.parametrize("row_count", [2, 3])
def test_embed_rejects_stacked_clips(row_count, fast_recognizer):
    batch = stack_clips(row_count)
    expected_message = rf"{row_count} rows.*pass channel=.*call embed on each row"
    for audio in (batch, (batch, RATE), {"array": batch, "sampling_rate": RATE}):
        with pytest.raises(intone.AudioError, match=expected_message):
            fast_recognizer.embed(audio, RATE)


def test_embed_rejects_stacked_clips_with_speaker_profile(fast_recognizer, pcm_samples):
    adapted = fast_recognizer.adapted(fast_recognizer.enroll(pcm_samples, sample_rate=RATE))
    with pytest.raises(intone.AudioError, match="2 rows"):
        adapted.embed(stack_clips(2), RATE)


@pytest.mark.parametrize("channel", ["each", "mix", 1])
def test_embed_accepts_stacked_rows_with_explicit_channel(channel, fast_recognizer):
    samples = stack_clips(3)
    embedding = fast_recognizer.embed(samples, RATE, channel=channel)
    expected = fast_recognizer.embed(samples.T, RATE, channel=channel)
    np.testing.assert_array_equal(embedding, expected)


def test_embed_accepts_unambiguous_stereo(fast_recognizer):
    clip = load_sentence()[:24_000]
    for samples in (np.stack([clip, 0.5 * clip]), stack_clips(2).T):
        assert fast_recognizer.embed(samples, RATE).shape == (fast_recognizer.embedding_size,)


def test_predict_all_reads_array_rows_as_recordings(fast_recognizer, pcm_samples):
    batch = np.stack([pcm_samples, np.zeros_like(pcm_samples)])
    results = fast_recognizer.predict_all(batch, sample_rate=RATE)
    assert [len(result.segments) for result in results] == [1, 0]
    for recording in (pcm_samples, batch.T):
        with pytest.raises(intone.UsageError, match="single recording"):
            fast_recognizer.predict_all(recording, sample_rate=RATE)
    assert len(list(fast_recognizer.predict_all((pcm_samples, RATE)))) == 1


def test_predict_arguments_match_predict_signature():
    parameter_names = set(inspect.signature(intone.Recognizer.predict).parameters)
    assert PredictArguments.__optional_keys__ == parameter_names - {"self", "audio"}


def test_predict_scores_both_channels_of_call(call_samples, fast_recognizer, tmp_path):
    path = write_audio(tmp_path / "call.wav", call_samples)
    mixed_segments = fast_recognizer.predict(path, channel="mix").segments
    assert [segment.channel for segment in mixed_segments] == [None, None]
    separate_segments = fast_recognizer.predict(path, channel="each").segments
    assert [segment.channel for segment in separate_segments] == [0, 1]
    assert fast_recognizer.predict(path).segments == separate_segments
    assert fast_recognizer.predict(path, channel=1).segments == separate_segments[1:]
    with pytest.raises(intone.AudioError, match=r"call\.wav: there is no channel 2"):
        fast_recognizer.predict(path, channel=2)


@pytest.mark.slow
def test_predict_is_independent_of_thread_count(recognizer):
    parts = []
    for index in range(12):
        parts += [load_sentence(index % 2)[500 * index :], make_silence(0.7)]
    samples = np.concatenate(parts)
    expected = recognizer.predict(samples, RATE, threads=1)
    assert recognizer.predict(samples, RATE, threads=3) == expected
    assert len(expected.segments) >= 12


@pytest.mark.slow
def test_adapted_recognizer_works_in_process_pool(fast_recognizer, speech_file, tmp_path):
    adapted = fast_recognizer.adapted(fast_recognizer.enroll(speech_file), {"neutral": 0.5})
    expected = adapted.predict(speech_file)
    assert expected != fast_recognizer.predict(speech_file)
    with ProcessPoolExecutor(1) as pool:
        assert list(pool.map(adapted.predict, [speech_file] * 2)) == [expected] * 2
        with pytest.raises(intone.AudioError, match=r"missing\.wav: no such file"):
            pool.submit(adapted.predict, tmp_path / "missing.wav").result()


def test_pickle_keeps_settings_and_omits_weights(fast_recognizer, pcm_samples):
    adapted = fast_recognizer.adapted(priors="joy=0.9").with_features()
    assert len(pickle.dumps(adapted)) < 2000
    restored = pickle.loads(pickle.dumps(adapted))
    assert restored.threads == 1
    assert restored.predict(pcm_samples, RATE) == adapted.predict(pcm_samples, RATE)
    assert "features" in restored.score(pcm_samples, RATE).segments[0].outputs

    # Both copies come from the same cached model, which must not retain the priors.
    unadapted = pickle.loads(pickle.dumps(fast_recognizer))
    assert unadapted.predict(pcm_samples, RATE) == fast_recognizer.predict(pcm_samples, RATE)


def test_pickle_resolves_relative_model_path(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT / "tests/stored/v3")
    recognizer = intone.load("./default")
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickle.dumps(recognizer)).config == recognizer.config


def test_unpickle_rejects_modified_model(tmp_path):
    directory = shutil.copytree(REPOSITORY_ROOT / "tests/stored/v3/default", tmp_path / "model")
    recognizer = intone.load(directory)
    replace(recognizer.config, temperature=9.0).write(directory)
    with pytest.raises(intone.ModelError, match="has been modified"):
        pickle.loads(pickle.dumps(recognizer))
