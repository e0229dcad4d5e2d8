"""A trained model's directory leaks neither audio nor private paths."""

import json
import re
import shutil
from urllib.parse import unquote

import pytest

import intone


@pytest.mark.slow
def test_train_saves_no_audio_or_private_path(toy_table, small_settings, tmp_path):
    private_directory = tmp_path / "secret-clinic"
    corpus_directory = shutil.copytree(toy_table.parent, private_directory / "recordings")
    # Use absolute paths, mislabel one speaker so that there are errors, and list a missing file.
    table_text = toy_table.read_text().replace("audio/", f"{corpus_directory}/audio/")
    table_text = table_text.replace("slow,00", "fast,00")
    table_path = corpus_directory / "labels.csv"
    table_path.write_text(f"{table_text}{corpus_directory}/audio/gone.wav,slow,01,f,0,1\n")
    encoder_path = shutil.copytree(small_settings["encoder.name"], private_directory / "encoder")
    settings = small_settings | {
        "encoder.name": encoder_path,
        "augmentation.noise_folder": corpus_directory / "audio/fast",
    }

    def train_and_read_report(model_directory, embed_audio=False):
        intone.train(
            table_path, model_directory, settings=settings, folds=2, embed_audio=embed_audio, seed=3
        )
        for path in model_directory.rglob("*.*"):
            assert b"secret-clinic" not in path.read_bytes(), path
        return (model_directory / "report.html").read_text()

    outside_report = train_and_read_report(tmp_path / "outside")
    assert "data:audio" not in outside_report
    assert "seed 3" in outside_report
    description = json.loads((tmp_path / "outside/model.json").read_text())["description"]
    assert description.endswith(
        "Recipe 'default'; seed 3; encoder, blocks 1, 2, frozen; multi-head pooling."
    )

    inside_report = train_and_read_report(private_directory / "inside")
    assert "data:audio" not in inside_report
    audio_links = re.findall(r'<audio [^>]*src="(.*?)"', inside_report)
    assert audio_links
    assert all((private_directory / "inside" / unquote(link)).is_file() for link in audio_links)

    assert "data:audio" in train_and_read_report(tmp_path / "embedded", embed_audio=True)
