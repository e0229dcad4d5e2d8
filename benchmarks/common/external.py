"""Readers for the corpora in the data directory's external/. Audio may have any extension."""

import csv
import zlib
from pathlib import Path

from intone.audio import find_audio_files
from intone.corpora import Clip
from intone.errors import CorpusError
from intone.labels import standardize_label

# The code 05, disappointment, is not one of the bundled models' emotions.
_INDOWAVE_LABELS = {"01": "neutral", "02": "joy", "03": "surprise", "04": "disgust"}
# The validation sets use every Nth clip number, which keeps a benchmark run to a few minutes.
_ESD_STRIDE = 10
_MELD_STRIDE = 3
_COMMON_VOICE_HOLD_OUT_MODULUS = 10


def read_indowave(data_path: Path) -> list[Clip]:
    """Read `Actor_*/SPEAKER-EMOTION-*`."""
    return [
        Clip(path.stem, path, "", label, path.parent.name)
        for path in _list_audio_files(data_path, "indowave")
        if (label := _INDOWAVE_LABELS.get(path.stem.split("-")[1]))
    ]


def read_esd(data_path: Path) -> list[Clip]:
    """Read `SPEAKER/EMOTION/SPEAKER_NUMBER`."""
    return [
        Clip(path.stem, path, "", standardize_label(path.parent.name), path.parents[1].name)
        for path in _list_audio_files(data_path, "esd")
        if int(path.stem.rpartition("_")[2]) % _ESD_STRIDE == 0
    ]


def read_meld(data_path: Path) -> list[Clip]:
    """Read the numbered clips that folds/meld-clips.csv labels."""
    paths = {_get_meld_id(path): path for path in _list_audio_files(data_path, "meld")}
    clips = []
    with (data_path / "folds" / "meld-clips.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            listed_path = Path(row["path"])
            clip_id = _get_meld_id(listed_path)
            if int(listed_path.stem) % _MELD_STRIDE == 0:
                clips.append(Clip(clip_id, paths[clip_id], "", row["label"], row["speaker"]))
    return clips


def read_common_voice(data_path: Path, *, held_out: bool) -> list[Clip]:
    """Read `LANGUAGE/validated.tsv` and `LANGUAGE/clips/`, for one side of a split by speaker."""
    paths = {path.stem: path for path in _list_audio_files(data_path, "common-voice")}
    clips = []
    for table_path in sorted(data_path.glob("external/common-voice/*/validated.tsv")):
        with table_path.open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        for row in rows:
            speaker = row["client_id"]
            is_held_out = zlib.crc32(speaker.encode()) % _COMMON_VOICE_HOLD_OUT_MODULUS == 0
            path = paths.get(Path(row["path"]).stem)
            if path and is_held_out == held_out:
                clips.append(Clip(path.stem, path, "", "neutral", speaker))
    return clips


def _get_meld_id(path: Path) -> str:
    """Clip numbers are unique only within a directory."""
    return f"{path.parent.name}/{path.stem}"


def _list_audio_files(data_path: Path, name: str) -> list[Path]:
    directory = data_path / "external" / name
    if not directory.is_dir():
        raise CorpusError(f"{directory} is missing; CONTRIBUTING.md describes its layout")
    return list(find_audio_files(directory))


EXTERNAL_READERS = {"indowave": read_indowave, "esd": read_esd, "meld": read_meld}
