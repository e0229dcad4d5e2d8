"""Text and HTML views of results."""

from dataclasses import replace
from xml.etree import ElementTree

from intone.results import Event, Failure, Result, Segment

SCORES = {"anger": 0.812345, "neutral": 0.187655}
SEGMENT = Segment(0.25, 3.1, "anger", 0.812345, SCORES, speaker="Ann")
RESULT = Result("call.wav", 7.2, "anger", 0.812345, SCORES, [SEGMENT] * 500)


def test_result_repr_is_one_line_summary():
    assert repr(RESULT) == (
        "<Result file='call.wav' emotion='anger' confidence=0.8123 duration=7.2 segments=500>"
    )
    assert repr(replace(RESULT, warnings=["truncated"])).endswith("warnings=1>")


def test_segment_repr_omits_scores():
    fields = "start=0.25 end=3.1 speaker='Ann' emotion='anger' confidence=0.8123"
    assert repr(SEGMENT) == f"<Segment {fields}>"
    event = Event(**vars(replace(SEGMENT, id=3)), final=True)
    assert repr(event) == f"<Event id=3 final=True {fields}>"


def test_result_html_escapes_user_text():
    markup = "<img src=x onerror=alert(1)>&"
    segment = Segment(0, 1, markup, 1.0, {markup: 1.0}, speaker=markup, text=markup)
    result = Result(markup, 1, markup, 1.0, {markup: 1.0}, [segment], [markup], {markup: 0.5})
    for view in (result._repr_html_(), segment._repr_html_()):
        document = ElementTree.fromstring(view)
        assert not document.findall(".//img")
        assert markup in [cell.text for cell in document.iter("td")]


def test_result_html_limits_segment_rows():
    view = RESULT._repr_html_()
    assert view.count("Ann") == 50
    assert "50 of 500 segments" in view


def test_result_html_reports_no_speech():
    assert "no speech" in Result(None, 1.0, None, None, {}, [])._repr_html_()


def test_failure_serializes_columns_and_is_hashable():
    failure = Failure("a.wav", "missing", {"agent": "7"})
    assert failure.to_dict() == {"file": "a.wav", "error": "missing", "columns": {"agent": "7"}}
    assert failure in {failure}
