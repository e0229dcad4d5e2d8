import pytest

from intone import CorpusError
from intone.corpora import ReadKeywords, ReadOptions, load_corpus


@pytest.fixture
def load_table(tmp_path):
    def load_content(content, **options):
        path = tmp_path / "t.csv"
        path.write_text(content, encoding="utf-8")
        return load_corpus(path, ReadOptions(**options))

    return load_content


def test_read_options_name_columns_and_map_labels(load_table):
    corpus = load_table(
        "Datei,Gefühl\naudio/é.wav,Angry \naudio/b.wav,cross\naudio/c.wav,other\n",
        columns={"path": "datei", "label": "Gefühl"},
        label_map={"Cross": "angry", "other": None},
        speaker_pattern=r"^(.)\.",
    )
    assert [clip.label for clip in corpus.clips] == ["angry", "angry"]
    assert [clip.speaker for clip in corpus.clips] == ["é", "b"]


def test_label_map_rejects_unknown_label(load_table):
    with pytest.raises(CorpusError, match="no clip has the label 'typo'"):
        load_table("path,label\na.wav,joy\n", label_map={"typo": "x"})


@pytest.mark.parametrize(
    ("column", "expected_ids"), [("Session", ["a.wav", "c.wav"]), ("Session!", ["b.wav"])]
)
def test_where_keeps_or_excludes_clips(column, expected_ids, load_table):
    content = "path,label,session\na.wav,joy,1\nb.wav,joy,2\nc.wav,joy,3\n"
    corpus = load_table(content, where={column: "1,3"})
    assert [clip.id for clip in corpus.clips] == expected_ids


def test_read_keywords_match_read_options_fields():
    assert ReadKeywords.__optional_keys__ == set(ReadOptions.__dataclass_fields__)


def test_votes_define_majority_and_soft_labels(load_table):
    content = "path,Rater 1,Rater 2,Rater 3\nb.wav,joy,Joy,anger\nc.wav,joy,anger,\n"
    majority_clip, tied_clip = load_table(content).clips
    assert majority_clip.label == "joy"
    assert majority_clip.votes == pytest.approx({"joy": 2 / 3, "anger": 1 / 3})
    assert tied_clip.label is None
    assert tied_clip.votes == {"joy": 0.5, "anger": 0.5}


def test_votes_exclude_rater_metadata_columns(load_table):
    content = (
        "path,label,rater_age,rater_city,rater_ann,rater_bo\nb,joy,34,Oslo,joy,sad\nc,,51,Rome,,\n"
    )
    (clip,) = load_table(content).clips
    assert clip.votes == {"joy": 0.5, "sad": 0.5}


def test_arousal_column_is_rating(load_table):
    corpus = load_table("path;Arousal\nb.wav;0,5\nc.wav;-1\n")
    assert corpus.ratings == ["arousal"]
    assert [clip.get_number("arousal") for clip in corpus.clips] == [0.5, -1]


def test_label_column_with_fractions_is_rating(load_table):
    assert load_table("path,label\nb.wav,0.5\nc.wav,2\n").ratings == ["label"]


def test_label_column_with_integers_is_classes(load_table):
    clips = load_table("path,label\nb.wav,1\nc.wav,2\n").clips
    assert [clip.label for clip in clips] == ["1", "2"]


def test_tables_with_same_file_name_are_distinct_corpora(tmp_path):
    paths = [tmp_path / "a/labels.csv", tmp_path / "b/labels.csv"]
    for path in paths:
        path.parent.mkdir()
        path.write_text("path,label\n../audio/b.wav,joy\n")
    assert [clip.corpus for clip in load_corpus(paths).clips] == ["a/labels.csv", "b/labels.csv"]
