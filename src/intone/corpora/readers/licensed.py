"""Readers of licensed corpora: IEMOCAP, MSP-Podcast, MELD and INTERFACE.

Each reader takes the root `directory` and the audio `files` below it, and returns None if they
are another corpus. The layouts follow public loaders and are untested on a licensed copy.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from intone.corpora.corpus import Clip, Corpus, Source
from intone.corpora.readers.metadata import read_metadata_rows
from intone.labels import standardize_label

_IEMOCAP = Source("iemocap", "Busso et al. 2008", "USC research licence", commercial_use=False)
_INTERFACE = Source("interface", "Hozjan et al. 2002", "ELRA licence S0329", commercial_use=False)
_MSP_PODCAST = Source("msp-podcast", "Lotfian and Busso 2019", "UT Dallas licence")
_MELD = Source("meld", "Poria et al. 2019", "clips of a television series; see MELD")

_RATING_KEYS = ("arousal", "valence", "dominance")
_GENDER_BY_LETTER = {"f": "female", "m": "male"}
_IEMOCAP_LABELS = {"exc": "excitement", "fru": "frustration", "oth": "other"}
_IEMOCAP_NO_AGREEMENT_LABEL = "xxx"
_IEMOCAP_SUMMARY_LINE_PATTERN = re.compile(
    r"^\[[\d. -]+\]\t(?P<id>Ses(?P<session>\d\d)\w+_(?P<gender>[FM])\d+)\t(?P<label>\w+)"
    r"\t\[(?P<valence>[\d.]+), *(?P<arousal>[\d.]+), *(?P<dominance>[\d.]+)\]",
    re.MULTILINE,
)
_INTERFACE_LABELS = {
    "a": "anger",
    "d": "disgust",
    "f": "fear",
    "j": "joy",
    **dict.fromkeys(("n", "h", "l", "w", "z"), "neutral"),
}
_MSP_PODCAST_LABELS = {
    "A": "anger",
    "S": "sadness",
    "H": "joy",
    "U": "surprise",
    "F": "fear",
    "D": "disgust",
    "C": "contempt",
    "N": "neutral",
    "O": "other",
}
_MELD_DIRECTORY_BY_SPLIT = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}


def read_iemocap(directory: Path, files: Sequence[Path]) -> Corpus | None:
    """Read IEMOCAP from its EmoEvaluation files, or return None if there are none."""
    label_files = sorted(directory.glob("Session*/dialog/EmoEvaluation/Ses*.txt"))
    if not label_files:
        return None
    path_by_stem = {path.stem: path for path in files}
    clips = []
    for label_file in label_files:
        text = label_file.read_text("utf-8", errors="replace")
        for match in _IEMOCAP_SUMMARY_LINE_PATTERN.finditer(text):
            clip_id = match["id"]
            label = standardize_label(_IEMOCAP_LABELS.get(match["label"], match["label"]))
            clip = Clip(
                id=clip_id,
                path=path_by_stem.get(clip_id, directory / f"{clip_id}.wav"),
                corpus=_IEMOCAP.name,
                label=None if label == _IEMOCAP_NO_AGREEMENT_LABEL else label,
                # The letter after "Ses01" is the actor with the motion-capture markers. The
                # speaker is the letter in the last field.
                speaker=match["session"] + match["gender"],
                columns={
                    "session": match["session"],
                    **{key: match[key] for key in _RATING_KEYS},
                    "gender": _GENDER_BY_LETTER[match["gender"].lower()],
                    "style": "improvised" if "impro" in clip_id else "scripted",
                    "language": "english",
                },
            )
            clips.append(clip)
    return Corpus(clips, [_IEMOCAP], ratings=_RATING_KEYS)


def read_interface(directory: Path, files: Sequence[Path]) -> Corpus | None:
    """Read Spanish INTERFACE from {f,m}/sessXNNN directories, or return None if there are none.

    The label letters s and t are left for the user's label map, because sources disagree on them.
    """
    clips = []
    for path in files:
        session_match = re.fullmatch(r"sess([a-z])\d{3}", path.parent.name.lower())
        speaker = path.absolute().parent.parent.name.lower()
        if not session_match or speaker not in _GENDER_BY_LETTER:
            continue
        label_letter = session_match[1]
        clip = Clip(
            id=f"{speaker}/{path.parent.name}/{path.stem}",
            path=path,
            corpus=_INTERFACE.name,
            label=_INTERFACE_LABELS.get(label_letter, label_letter),
            speaker=speaker,
            columns={"gender": _GENDER_BY_LETTER[speaker], "language": "spanish"},
        )
        clips.append(clip)
    return Corpus(clips, [_INTERFACE]) if clips else None


def read_msp_podcast(directory: Path, files: Sequence[Path]) -> Corpus | None:
    """Read MSP-Podcast from its consensus label table, or return None if there is none."""
    table_path = next(directory.glob("[Ll]abels/labels_con[sc]ensus.csv"), None)
    if table_path is None:
        return None
    path_by_stem = {path.stem: path for path in files}
    clips = []
    for row in read_metadata_rows(table_path):
        clip_id = Path(row["FileName"]).stem
        clip = Clip(
            id=clip_id,
            path=path_by_stem.get(clip_id, directory / "Audios" / row["FileName"]),
            corpus=_MSP_PODCAST.name,
            label=_MSP_PODCAST_LABELS.get(row["EmoClass"]),
            speaker=None if row["SpkrID"] == "Unknown" else row["SpkrID"],
            columns={
                "arousal": row["EmoAct"],
                "valence": row["EmoVal"],
                "dominance": row["EmoDom"],
                "gender": row["Gender"].lower(),
                "split": row["Split_Set"].lower(),
                "language": "english",
            },
        )
        clips.append(clip)
    return Corpus(clips, [_MSP_PODCAST], ratings=_RATING_KEYS)


def read_meld(directory: Path, files: Sequence[Path]) -> Corpus | None:
    """Read MELD from its *_sent_emo.csv tables, or return None if there are none."""
    # File names repeat across splits, so the key includes the directory.
    path_by_location = {(path.parent.name, path.stem): path for path in files}
    clips = []
    for split, subdirectory in _MELD_DIRECTORY_BY_SPLIT.items():
        table_path = next(directory.rglob(f"{split}_sent_emo.csv"), None)
        if table_path is None:
            continue
        for row in read_metadata_rows(table_path):
            stem = f"dia{row['Dialogue_ID']}_utt{row['Utterance_ID']}"
            default_path = directory / subdirectory / f"{stem}.mp4"
            clip = Clip(
                id=f"{split}/{stem}",
                path=path_by_location.get((subdirectory, stem), default_path),
                corpus=_MELD.name,
                label=standardize_label(row["Emotion"]),
                speaker=row["Speaker"],
                columns={
                    "split": split,
                    "dialogue": f"{split}/{row['Dialogue_ID']}",
                    "language": "english",
                },
            )
            clips.append(clip)
    return Corpus(clips, [_MELD]) if clips else None


LICENSED_READERS = (read_iemocap, read_msp_podcast, read_meld, read_interface)
LICENSED_CORPUS_NAMES = {source.name for source in (_IEMOCAP, _MSP_PODCAST, _MELD, _INTERFACE)}
