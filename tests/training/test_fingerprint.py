"""Run fingerprints name stored run directories, so every expected digest is from release 0.4.0."""

import json
from dataclasses import make_dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from intone.corpora import Clip
from intone.training.fingerprint import RunFingerprint
from intone.training.recipe import DEFAULT_SETTINGS, flatten_settings
from intone.training.recipe_loading import load_recipe
from intone.training.runs import create_learner
from intone.training.tasks import AuxiliaryTask, Tasks

FORMAT_1_RECORDS = Path(__file__).parents[1] / "stored/v1/records"

CLIPS = [
    Clip(
        f"clip-{index}",
        Path(f"{index}.wav"),
        corpus=("studio", "calls")[index % 2],
        label=("alegría", "l'ennui", "neutral")[index % 3],
        columns={"gender": "fm"[index % 2], "arousal": ("", "0.25", "-1")[index % 3]},
        votes={"neutral": 0.75, "alegría": 0.25} if index == 4 else {},
    )
    for index in range(9)
]
AUDIO_STATS = SimpleNamespace(digests={clip: 2**63 + index for index, clip in enumerate(CLIPS)})
CLIP_GROUPS = [CLIPS[:5], CLIPS[5:7], CLIPS[7:]]
TASKS = Tasks(
    ["alegría", "l'ennui", "neutral"], ["arousal"], [AuxiliaryTask("gender", ["f", "m"])], True
)

# The built-in recipes cover `system`, `encoder.kind` and `training.standardise`.
NON_DEFAULT_SETTINGS = {
    "window_seconds": 7,
    "margin_seconds": 0.1,
    "quantise": True,
    "encoder": {
        "blocks": [2],
        "frozen": True,
        "projection": 3,
        "channels": 5,
        "layers": 2,
        "position_embedding": False,
        "tuned_share": 0.5,
        "prosody": True,
        "padding_keys": True,
    },
    "pooling": {"kind": "mean", "heads": 2, "scaled": True, "head_drop": 0.1},
    "classifier": {
        "layers": [4, 3],
        "dropout": 0.1,
        "loss": "margin",
        "scale": 10,
        "margin": 0.2,
        "label_smoothing": 0.3,
        "probe": True,
        "probe_strength": 2,
    },
    "tasks": {"soft_labels": True, "ratings": False, "second": "gender", "main_weight": 0.7},
    "training": {
        "optimiser": "adam",
        "rate": 1e-5,
        "encoder_rate": 1e-6,
        "weight_decay": 0.2,
        "schedule": "plateau",
        "warmup_steps": 3,
        "max_gradient_norm": 2,
        "batch_size": 4,
        "crop_seconds": [1, 2.5],
        "repeat_short": True,
        "step_stride": 3,
        "balance": "corpora",
        "min_epoch_steps": 2,
        "max_epochs": 3,
        "max_steps": 9,
        "patience": 2,
        "keep": "ua",
    },
    "augmentation": {
        "speed_chance": 0.1,
        "speed_range": 0.2,
        "reverb_chance": 0.3,
        "microphone_chance": 0.4,
        "noise_chance": 0.5,
        "noise_snr_db": [0, 10],
        "telephone_chance": 0.6,
        "pitch_chance": 0.7,
        "pitch_semitones": 2,
        "formant_chance": 0.8,
        "formant_range": 0.3,
        "codec_chance": 0.9,
        "mask_chance": 1,
        "copies": 2,
        "voices_below": 10,
    },
    "baseline": {"components": 3, "rank": 2, "iterations": 1, "max_frames": 99},
    "ordinary": {"weight": 0.5, "label": "calm", "max_clips": 7},
}


def make_fingerprint(recipe, options=(0, False), tasks=TASKS):
    return RunFingerprint(recipe, options, CLIP_GROUPS, AUDIO_STATS, tasks)


@pytest.mark.parametrize(
    ("recipe_name", "expected_digest"),
    [
        ("aromi", "6ffaa547598ccd7d"),
        ("aromi-language", "2ae8b01be4cf1951"),
        ("bundled", "35525c54e329b2f6"),
        ("default", "78d5469f8fc27355"),
        ("fine-tune", "35883ce3ee0a2e6f"),
        ("gmm", "350a23603585875d"),
        ("ivector-cosine", "1b1225b3328f462b"),
        ("ivector-plda", "8d23ef2646811327"),
        ("nediyanchath", "b06730f76451b7e0"),
    ],
)
def test_compute_digest_is_stable_for_builtin_recipes(recipe_name, expected_digest):
    fingerprint = make_fingerprint(load_recipe(recipe_name))
    assert fingerprint.compute_digest("12 34") == expected_digest


def test_compute_digest_is_stable_for_every_setting():
    recipe = load_recipe("default", NON_DEFAULT_SETTINGS)
    assert make_fingerprint(recipe).compute_digest("") == "9fddc11a079f21c1"


@pytest.mark.parametrize(
    ("options", "expected_digest"),
    [((), "75c855448aef73e7"), ((3,), "810183c2901dfdc1"), ((3, True), "49fe190e8fedf5b4")],
)
def test_compute_digest_is_stable_for_options(options, expected_digest):
    assert make_fingerprint(load_recipe("gmm"), options).compute_digest("") == expected_digest


def test_compute_digest_ignores_names_and_paths():
    settings = {"name": "other", "description": "Other.", "encoder.name": "some/directory"}
    renamed = make_fingerprint(load_recipe("default", settings))
    assert renamed.compute_digest("12 34") == "78d5469f8fc27355"


def test_compute_digest_ignores_class_name_and_extra_fields_of_tasks():
    subclass = make_dataclass("Renamed", [("extra", int)], bases=(Tasks,), frozen=True)
    tasks = subclass(**vars(TASKS), extra=1)
    fingerprint = make_fingerprint(load_recipe("default"), tasks=tasks)
    assert fingerprint.compute_digest("12 34") == "78d5469f8fc27355"


def test_default_settings_match_a_stored_record():
    """A changed default would give runs with different settings the same digest."""
    expected = json.loads((Path(__file__).parent / "recipe_defaults.json").read_text())
    assert flatten_settings(expected).items() <= DEFAULT_SETTINGS.items()


def test_is_version_1_run_matches_only_the_same_clips(tmp_path):
    (stored_record,) = FORMAT_1_RECORDS.glob("aromi-*/run.json")
    record_path = tmp_path / "fold-1-seed-0-80d02967d47b516b/run.json"
    record_path.parent.mkdir()
    record_path.write_bytes(stored_record.read_bytes())
    fingerprint = make_fingerprint(load_recipe("aromi"))
    assert fingerprint.is_version_1_run(record_path)
    assert not replace(fingerprint, clip_groups=CLIP_GROUPS[::-1]).is_version_1_run(record_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe_name", "settings", "trim", "expected_digest"),
    [
        ("gmm", {}, False, ""),
        ("gmm", {}, True, "vad"),
        ("gmm", {"margin_seconds": 0.28}, True, "vad0.28"),
        ("aromi", {"encoder.channels": 4}, False, " False"),
    ],
)
def test_learner_content_digest_is_stable(
    recipe_name, settings, trim, expected_digest, monkeypatch
):
    monkeypatch.setattr("intone.training.data.features._get_segmenter_digest", lambda: "vad")
    learner = create_learner(load_recipe(recipe_name, settings), TASKS, trim=trim)
    assert learner.content_digest == expected_digest


@pytest.mark.slow
def test_compute_weights_digest_is_stable():
    import torch

    from intone.training.data.frozen_encoder import compute_weights_digest

    parameters = torch.nn.ParameterList([torch.arange(6.0).reshape(2, 3), torch.ones(2)])
    assert compute_weights_digest(parameters) == 10381537563115912338


def test_stored_runs_on_trimmed_clips_keep_their_vad_digest():
    learner = create_learner(load_recipe("gmm"), TASKS, trim=True)
    assert learner.content_digest == "16872740138214428121"
