"""Conversion of small, randomly initialized checkpoints with the layouts of published ones."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest

import intone
from helpers.audio import RATE, SPEEDS, load_sentence, make_toy_clip, write_audio
from helpers.hub import serve_mock_hub
from intone.models.onnx_runtime import open_session
from intone.models.scorers import open_scorer

pytestmark = pytest.mark.slow

SUPERB_LABELS = {0: "neu", 1: "hap", 2: "ang", 3: "sad"}
DIMENSIONS = {0: "arousal", 1: "dominance", 2: "valence"}
WAV2VEC2_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "conv_dim": [16] * 3,
    "conv_kernel": [80, 3, 2],
    "conv_stride": [80, 2, 2],
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "classifier_proj_size": 16,
    "initializer_range": 0.2,
}


def save_checkpoint(directory, family, do_normalize=True, **settings):
    """Save a classifier of `family`, such as "Wav2Vec2", and return it in evaluation mode."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    if family == "Whisper":
        sizes = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 2, "init_std": 0.2}
        config = hf.WhisperConfig(max_source_positions=200, encoder_ffn_dim=64, **sizes, **settings)
        hf.WhisperFeatureExtractor(chunk_length=4).save_pretrained(directory)
    else:
        config = getattr(hf, f"{family}Config")(**WAV2VEC2_SIZES, **settings)
        hf.Wav2Vec2FeatureExtractor(do_normalize=do_normalize).save_pretrained(directory)
    model = hf.AutoModelForAudioClassification.from_config(config).eval()
    if config.use_weighted_layer_sum:
        torch.nn.init.normal_(model.layer_weights)
    model.save_pretrained(directory, max_shard_size="20kB")
    return model


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_weights(directory, weights):
    import torch

    for path in directory.glob("model*"):
        path.unlink()
    torch.save(weights, directory / "pytorch_model.bin")


def compute_transformers_outputs(directory, samples):
    import transformers as hf

    extractor = hf.AutoFeatureExtractor.from_pretrained(directory)
    model = hf.AutoModelForAudioClassification.from_pretrained(directory)
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt")
    return model(**inputs).logits.detach().numpy()


def compute_model_outputs(directory, samples):
    recognizer = intone.load(directory)
    return open_scorer(recognizer.directory, recognizer.config)(samples)


def list_test_clips():
    """Return clips that differ in level, DC offset and length."""
    return [load_sentence(), 0.05 * load_sentence(1) + 0.01, load_sentence()[4000:4500]]


@pytest.fixture(scope="module", autouse=True)
def few_conversion_clips():
    with patch("intone.jobs.conversion_audio.CLIP_COUNT", 16):
        yield


@pytest.fixture(scope="module")
def superb_checkpoint(tmp_path_factory):
    """A checkpoint with SUPERB's layout: a weighted layer sum, and unnormalized input."""
    directory = tmp_path_factory.mktemp("private") / "superb"
    # With these settings, the outputs depend on the input's level.
    settings = {"feat_extract_norm": "layer", "conv_bias": True, "use_weighted_layer_sum": True}
    save_checkpoint(directory, "Wav2Vec2", False, id2label=SUPERB_LABELS, **settings)
    (directory / "README.md").write_text("---\nlicense: cc-by-nc-sa-4.0\n---\n")
    (directory / "custom.py").write_text("raise SystemExit('the checkpoint code ran')")
    auto_classes = ["AutoConfig", "AutoModel", "AutoModelForAudioClassification"]
    update_json(directory / "config.json", auto_map=dict.fromkeys(auto_classes, "custom.Custom"))
    update_json(
        directory / "preprocessor_config.json", auto_map={"AutoFeatureExtractor": "custom.Custom"}
    )
    return directory


@pytest.fixture(scope="module")
def converted(superb_checkpoint, tmp_path_factory):
    """The directory and the Conversion of `superb_checkpoint`, downloaded from a mock hub."""
    directory = tmp_path_factory.mktemp("converted")
    with serve_mock_hub(directory / "cache") as hub:
        commit = hub.publish("lab/superb", superb_checkpoint)
        conversion = intone.convert("lab/superb", directory / "model")
    assert not list(directory.rglob("*.py"))
    assert intone.load(directory / "model").config.source["revision"] == commit
    return directory / "model", conversion


def test_convert_reproduces_transformers(converted, superb_checkpoint):
    directory, conversion = converted
    assert conversion.precision == "float32"
    assert conversion.agreement.same_label == 1
    for samples in list_test_clips():
        expected = compute_transformers_outputs(superb_checkpoint, samples)
        logits = compute_model_outputs(directory, samples)["logits"]
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def test_convert_records_the_labels_source_and_license(converted):
    directory, conversion = converted
    config = intone.load(directory).config
    assert conversion.names == {"neu": "neutral", "hap": "joy", "ang": "anger", "sad": "sadness"}
    assert config.labels == list(conversion.names.values())
    assert config.source["checkpoint"] == "lab/superb"
    assert config.non_commercial
    card = (directory / "README.md").read_text()
    assert 'license: "cc-by-nc-sa-4.0"' in card
    assert 'base_model: "lab/superb"' in card


def test_converted_model_runs_in_other_commands(converted, tmp_path, speech_file, run_cli):
    directory, _ = converted
    for label in SPEEDS:
        for speaker in range(2):
            write_audio(tmp_path / f"clips/{label}/{speaker}.wav", make_toy_clip(label, speaker, 0))
    adapted_directory = tmp_path / "adapted"
    for arguments in (
        ["predict", speech_file, "--diarize", "-m", directory],
        ["embed", speech_file, "--frames", "-m", directory],
        ["adapt", tmp_path / "clips", "-m", directory, "-o", adapted_directory],
        ["evaluate", tmp_path / "clips", "-m", adapted_directory],
        ["export", adapted_directory, "-o", tmp_path / "adapted.onnx", "--no-detect-speech"],
        ["models", adapted_directory],
    ):
        run = run_cli(*arguments)
        assert run.status == 0, run.err
    assert "cc-by-nc-sa-4.0" in run.out

    stream = intone.load(adapted_directory).stream(RATE, detect_speech=False)
    samples = load_sentence()[:RATE]  # too short to be split at a change point
    event = list(stream.run([samples]))[-1]
    session = open_session(tmp_path / "adapted.onnx")
    (scores,) = session.run(["scores"], {"waveform": samples[None]})
    assert scores[0] == pytest.approx([*event.scores.values()], abs=1e-3)


def test_converted_model_frames_average_to_its_embedding(converted):
    recognizer = intone.load(converted[0])
    frames = recognizer.embed(load_sentence(), RATE, frames=True)
    embedding = recognizer.embed(load_sentence(), RATE)
    assert frames.embeddings.mean(axis=0) == pytest.approx(embedding, abs=0.05)


def test_convert_pads_a_whisper_regression_and_splits_large_weights(tmp_path, run_cli):
    checkpoint = tmp_path / "private" / "checkpoint"
    save_checkpoint(checkpoint, "Whisper", num_labels=1)
    with patch("intone.nn.onnx_files.MAX_ONNX_WEIGHT_BYTES", 100_000):
        run = run_cli("convert", checkpoint, "-o", tmp_path / "model", "--label-map=LABEL_0=stress")
    assert run.status == 0, run.err
    assert "stress (LABEL_0)" in run.out
    assert "private" not in (tmp_path / "model/model.json").read_text()
    with serve_mock_hub(tmp_path / "cache") as hub:
        hub.publish("lab/whisper", tmp_path / "model")
        config = intone.load("hf://lab/whisper").config
    assert (config.labels, config.ratings) == ([], ["stress"])
    assert "encoder.onnx.data" in config.digests
    for samples in list_test_clips():
        ratings = compute_model_outputs(tmp_path / "model", samples)["ratings"]
        expected = compute_transformers_outputs(checkpoint, samples)
        np.testing.assert_allclose(ratings, expected, atol=1e-3)


def test_convert_reads_a_dimensional_tanh_head(tmp_path):
    import torch

    checkpoint = tmp_path / "checkpoint"
    settings = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
    backbone = save_checkpoint(checkpoint, "WavLM", id2label=DIMENSIONS, **settings).wavlm
    dense, out_proj = torch.nn.Linear(32, 32), torch.nn.Linear(32, 3)
    weights = backbone.state_dict(prefix="wavlm.")
    weights |= dense.state_dict(prefix="classifier.dense.")
    replace_weights(checkpoint, weights | out_proj.state_dict(prefix="classifier.out_proj."))
    assert intone.convert(checkpoint, tmp_path / "model").license is None

    samples = torch.from_numpy(load_sentence())
    with torch.no_grad():
        pooled = backbone(((samples - samples.mean()) / samples.std())[None])[0].mean(dim=1)
        expected = out_proj(dense(pooled).tanh())
    outputs = compute_model_outputs(tmp_path / "model", load_sentence())
    np.testing.assert_allclose(outputs["ratings"], expected, atol=1e-3)
    np.testing.assert_allclose(outputs["embedding"], pooled, atol=1e-3)
    result = intone.load(tmp_path / "model").predict(load_sentence(), RATE)
    assert list(result.ratings) == list(DIMENSIONS.values())


def test_convert_quantizes_a_hubert_classifier_if_it_agrees(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    save_checkpoint(checkpoint, "Hubert", id2label=SUPERB_LABELS)
    with (
        patch("intone.nn.quantization._MIN_WEIGHT_COUNT", 2000),
        patch("intone.nn.onnx_files.MAX_ONNX_WEIGHT_BYTES", 10_000),
    ):
        conversion = intone.convert(checkpoint, tmp_path / "model")
    assert conversion.precision == "int8"
    assert b"DynamicQuantizeMatMul" in (tmp_path / "model/encoder.onnx").read_bytes()
    silence = np.zeros(RATE, np.float32)
    assert np.isfinite(compute_model_outputs(tmp_path / "model", silence)["logits"]).all()
    logits = compute_model_outputs(tmp_path / "model", load_sentence())["logits"]
    expected = compute_transformers_outputs(checkpoint, load_sentence())
    np.testing.assert_allclose(logits, expected, atol=0.05)


@pytest.fixture
def reuse_export(converted):
    """Replaces the export, which takes seconds, with the graphs of `superb_checkpoint`."""

    def copy_graphs(classifier, *paths):
        for path in paths:
            shutil.copy(converted[0] / path.name, path)

    with patch("intone.nn.conversion.converter.export_classifier", copy_graphs):
        yield


def test_convert_keeps_float32_if_int8_differs(superb_checkpoint, reuse_export, tmp_path):
    def round_coarsely(weights, covariance):
        return ((weights / 32).round() * 31).char()

    with (
        patch("intone.nn.quantization._MIN_WEIGHT_COUNT", 2000),
        patch("intone.nn.gptq._round_with_gptq", round_coarsely),
    ):
        conversion = intone.convert(superb_checkpoint, tmp_path)
    assert conversion.precision == "float32"
    assert b"DynamicQuantizeMatMul" not in (tmp_path / "encoder.onnx").read_bytes()


def test_convert_writes_no_model_if_the_export_differs(superb_checkpoint, reuse_export, tmp_path):
    checkpoint = shutil.copytree(superb_checkpoint, tmp_path / "checkpoint")
    update_json(checkpoint / "preprocessor_config.json", do_normalize=True)
    with pytest.raises(intone.ModelError, match="differs from transformers"):
        intone.convert(checkpoint, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def remove_weights(directory, prefix, replacement_prefix=None):
    """Drop the weights whose names start with `prefix`, or copy them to `replacement_prefix`."""
    from intone.nn.checkpoints import index_checkpoint_weights

    weights = {name: read().clone() for name, read in index_checkpoint_weights(directory).items()}
    for name in [name for name in weights if name.startswith(prefix)]:
        if replacement_prefix:
            weights[name.replace(prefix, replacement_prefix)] = weights[name]
        else:
            del weights[name]
    replace_weights(directory, weights)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: update_json(path / "config.json", model_type="bert"), "model_type is 'bert'"),
        (lambda path: (path / "config.json").write_text("[1]"), "no readable config.json"),
        (lambda path: (path / "preprocessor_config.json").unlink(), "preprocessor_config.json"),
        (
            lambda path: update_json(path / "preprocessor_config.json", sampling_rate=8000),
            "sampling_rate is 8000",
        ),
        (lambda path: min(path.glob("model-*")).unlink(), "is missing or is not a valid"),
        (lambda path: min(path.glob("model-*")).write_text("oid"), "is not a valid"),
        (lambda path: remove_weights(path, "classifier"), "no classifier head"),
        (lambda path: remove_weights(path, "projector"), "unknown head classifier."),
        (lambda path: remove_weights(path, "wav2vec2.encoder.layers"), "weights are missing"),
        (lambda path: remove_weights(path, "projector", "gender"), "weights are unexpected"),
    ],
)
def test_convert_names_the_fault_of_a_checkpoint(
    damage, message, superb_checkpoint, tmp_path, run_cli
):
    checkpoint = shutil.copytree(superb_checkpoint, tmp_path / "checkpoint")
    damage(checkpoint)
    run = run_cli("convert", checkpoint, "-o", tmp_path / "model")
    assert run.status == 2
    assert message in run.err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label_map": {"exc": "joy"}}, "label_map names 'exc'"),
        ({"label_map": {"neu": "joy"}}, "cannot merge or drop"),
        ({"checkpoint": "./missing"}, "no checkpoint './missing'"),
        ({"audio": "speech.wav"}, "at least 4 utterances, got 1"),
    ],
)
def test_convert_rejects_an_invalid_argument(
    arguments, message, superb_checkpoint, speech_file, monkeypatch
):
    monkeypatch.chdir(speech_file.parent)
    with pytest.raises(intone.UsageError, match=message):
        intone.convert(**{"checkpoint": superb_checkpoint, "out": "model"} | arguments)
