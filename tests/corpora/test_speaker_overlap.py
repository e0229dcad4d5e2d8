import pytest

from intone.corpora.speaker_overlap import (
    EvaluationProtocol,
    SpeakerOverlap,
    compute_speaker_overlap,
)


@pytest.mark.parametrize(
    ("train_test_pairs", "reliable_ids", "expected"),
    [
        ([(["a"], ["b"]), (["b"], ["a"])], True, SpeakerOverlap.INDEPENDENT),
        ([(["a"], ["b"])], False, SpeakerOverlap.UNVERIFIED),
        ([(["a"], ["b"]), (["a", "b"], ["a"])], True, SpeakerOverlap.SHARED),
        ([(["a"], ["a"])], False, SpeakerOverlap.SHARED),
        ([([None], ["b"]), (["a"], ["a"])], True, SpeakerOverlap.SHARED),
        ([([None], [None])], True, SpeakerOverlap.UNKNOWN),
        ([(["a", None], ["b"])], True, SpeakerOverlap.UNKNOWN),
        ([(["a"], [None])], False, SpeakerOverlap.UNKNOWN),
    ],
)
def test_compute_speaker_overlap_classifies_splits(train_test_pairs, reliable_ids, expected):
    assert compute_speaker_overlap(train_test_pairs, reliable_ids=reliable_ids) is expected


def test_protocol_text_orders_method_overlap_and_qualifiers():
    protocol = EvaluationProtocol(("emodb", "2 folds"), SpeakerOverlap.INDEPENDENT)
    assert protocol.to_text() == "emodb; 2 folds; speaker-independent"
    qualified_protocol = protocol.with_qualifiers("whole clips").with_qualifiers("seed 0")
    assert qualified_protocol.to_text().endswith("speaker-independent; whole clips; seed 0")


def test_protocol_text_parenthesizes_overlap_detail():
    protocol = EvaluationProtocol((), SpeakerOverlap.SHARED, overlap_detail="3 speakers")
    assert protocol.to_text() == "speakers shared between training and test (3 speakers)"
