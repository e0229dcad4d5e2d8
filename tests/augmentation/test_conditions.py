import json
import re

import pytest

from helpers.audio import synthesize_vowel, write_audio
from intone import UsageError
from intone.augmentation.conditions import Conditions


@pytest.mark.slow
def test_evaluate_applies_conditions_deterministically(toy_table, tmp_path, run_cli):
    write_audio(tmp_path / "noise/hum.wav", synthesize_vowel(60))

    def run_evaluate(*options):
        completed = run_cli(
            "evaluate",
            toy_table,
            "--label-map=slow=sad,plain=neutral,fast=joy",
            "--where=speaker!=00,01,02,03,04",
            "--format=json",
            *options,
        )
        return json.loads(completed.out)

    condition_options = ["--condition=Noise=10dB,telephone", "--noise", tmp_path / "noise/h*"]
    degraded = run_evaluate(*condition_options)
    assert run_evaluate(*condition_options) == degraded
    assert degraded["clips"] == 9
    assert degraded["reliability"] != run_evaluate()["reliability"]
    assert "under noise=10, telephone (1 noise recordings)" in degraded["protocol"]


@pytest.mark.parametrize("specification", ["rain", "noise", "noise=loud", "speed=9", "telephone=2"])
def test_conditions_reject_invalid_specification(specification):
    with pytest.raises(UsageError, match=r"noise=10|speed=1\.1") as raised:
        Conditions([specification])
    assert repr(specification) in str(raised.value)


def test_conditions_reject_noise_directory_without_noise_condition(tmp_path):
    with pytest.raises(UsageError, match=re.escape(f"--noise {tmp_path} requires")):
        Conditions(["reverb"], tmp_path)
