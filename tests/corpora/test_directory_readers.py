"""Known corpora and class directories, tested on small directory trees of empty files."""

import numpy as np
import pytest

from helpers.audio import load_sentence
from intone import CorpusError
from intone.corpora import ReadOptions, load_corpus
from intone.corpora.decoding import read_clip


def create_files(directory, empty_files, text_files=None):
    """Create `empty_files`, and `text_files`, which maps a relative path to its content."""
    for name, text in (dict.fromkeys(empty_files, "") | (text_files or {})).items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def load_columns(data, columns, **options):
    """Return the values of `columns` for each clip."""
    clips = load_corpus(data, ReadOptions(**options)).clips
    return [tuple(map(clip.get_value, columns)) for clip in clips]


@pytest.mark.parametrize(
    ("name", "corpus", "label", "speaker", "gender"),
    [
        ("wav/03a01Fa.wav", "emodb", "joy", "03", "male"),
        ("AudioWAV/1040_ITH_SAD_X.wav", "crema-d", "sadness", "1040", None),
        ("Happiness_C_A_abajo.flac", "mesd", "joy", "child", "child"),
        ("female1_angry_10a_1.wav", "jl-corpus", "anger", "female1", "female"),
        ("Actor_08/03-01-02-01-01-01-08.wav", "ravdess", "calm", "08", "female"),
        ("samples/EB0_surprised_13.opus", "nemo", "surprise", "EB0", None),
        ("OAF_Pleasant_surprise/OA_bite_ps.wav", "tess", "surprise", "OAF", "female"),
    ],
)
def test_public_corpus_is_detected_by_file_name(name, corpus, label, speaker, gender, tmp_path):
    create_files(tmp_path, [name])
    (clip,) = load_corpus(tmp_path).clips
    assert clip.corpus == corpus
    assert clip.label == label
    assert clip.speaker == speaker
    assert clip.get_value("gender") == gender


def test_class_directories_override_known_file_names(tmp_path):
    create_files(tmp_path, ["Wütend/03a01Wa.wav", "Wütend/08a01Wa.wav", "ruhig /03a01Nc.wav"])
    assert load_columns(tmp_path, ["label", "speaker"]) == [
        ("wütend", None),
        ("wütend", None),
        ("ruhig", None),
    ]


def test_train_and_test_directories_set_split_column(tmp_path):
    create_files(tmp_path, ["test/joy/a.wav", "Train/fear/deeper/b.wav"])
    assert load_columns(tmp_path, ["label", "speaker", "split"]) == [
        ("fear", None, "train"),
        ("joy", None, "test"),
    ]


def test_pooling_prefixes_speakers_and_merges_label_synonyms(tmp_path):
    create_files(tmp_path, ["a/03a01Wa.wav", "b/03-01-05-01-01-01-03.wav", "c/angry/x.wav"])
    directories = [tmp_path / name for name in ("a", "b", "c")]
    assert load_columns(directories, ["label", "speaker"]) == [
        ("anger", "emodb/03"),
        ("anger", "ravdess/03"),
        ("anger", None),
    ]


def test_iemocap_reader_parses_evaluation_files(tmp_path):
    label_by_name = {
        "impro04_M000": "exc",
        "impro04_F001": "neu",
        "impro04_F002": "xxx",
        "script01_1_F000": "hap",
    }
    evaluation_text = "% header\n\n" + "".join(
        f"[6.29 - 8.23]\tSes01F_{name}\t{label}\t[2.5000, 3.0000, 3.5000]\nC-E2:\tAnger;\t()\n\n"
        for name, label in label_by_name.items()
    )
    create_files(
        tmp_path,
        [f"Session1/sentences/wav/Ses01F_impro04/Ses01F_{name}.wav" for name in label_by_name],
        {"Session1/dialog/EmoEvaluation/Ses01F_impro04.txt": evaluation_text},
    )
    columns = ["label", "speaker", "gender", "session", "arousal"]
    assert load_columns(tmp_path, columns, where={"style": "improvised"}) == [
        ("excitement", "01M", "male", "01", "3.0000"),
        ("neutral", "01F", "female", "01", "3.0000"),
        (None, "01F", "female", "01", "3.0000"),
    ]
    assert all(clip.path.exists() for clip in load_corpus(tmp_path).clips)


def test_interface_reader_requires_label_map_for_ambiguous_letter(tmp_path):
    sessions = ("f/sessa001", "f/sessh001", "m/sesss001")
    create_files(tmp_path, [f"INTER1SP_01/{session}/x.l16" for session in sessions])
    with pytest.raises(CorpusError, match="--label-map s=sadness"):
        load_corpus(tmp_path)
    assert load_columns(tmp_path, ["label", "speaker"], label_map={"s": "sadness"}) == [
        ("anger", "f"),
        ("neutral", "f"),
        ("sadness", "m"),
    ]


def test_interface_clip_decodes_as_headerless_pcm(tmp_path):
    create_files(tmp_path, ["INTER1SP_01/f/sessa001/x.l16"])
    (clip,) = load_corpus(tmp_path).clips
    clip.path.write_bytes((load_sentence() * 32768).round().astype("<i2").tobytes())
    np.testing.assert_allclose(read_clip(clip), load_sentence(), atol=1e-4)


def test_msp_podcast_reader_parses_consensus_table(tmp_path):
    table = (
        "FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set\n"
        "a.wav,C,2.2,4,2.6,30,Male,Test1\n"
        "b.wav,X,3,3,3,Unknown,Unknown,Train\n"
    )
    create_files(tmp_path, ["Audios/a.wav", "Audios/b.wav"], {"Labels/labels_concensus.csv": table})
    assert load_columns(tmp_path, ["label", "speaker", "split", "arousal"]) == [
        ("contempt", "30", "test1", "2.2"),
        (None, None, "train", "3"),
    ]


def test_meld_reader_distinguishes_same_file_name_across_splits(tmp_path):
    header = "Speaker,Emotion,Dialogue_ID,Utterance_ID\n"
    create_files(
        tmp_path,
        ["train_splits/dia0_utt1.mp4", "dev_splits_complete/dia0_utt1.mp4"],
        {"train_sent_emo.csv": header + "A,joy,0,1", "dev_sent_emo.csv": header + "B,fear,0,1"},
    )
    clips = load_corpus(tmp_path).clips
    assert [clip.label for clip in clips] == ["joy", "fear"]
    assert [clip.path.parent.name for clip in clips] == ["train_splits", "dev_splits_complete"]
