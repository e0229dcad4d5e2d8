from intone.io.dataframes import FrameTable
from intone.io.inputs import InputItem, list_input_items, map_recordings
from intone.results import Failure, Span


def test_list_input_items_returns_one_entry_per_table_row(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("path,start,Agent\na.wav,1,Ann\n\n,,Bo\nb.wav,soon,Cy\nc.wav,,Di\n")
    valid, no_path, invalid_time, whole_file = list_input_items([str(path)], {})
    assert valid.path == str(tmp_path / "a.wav")
    assert valid.columns == {"start": "1", "Agent": "Ann"}
    assert no_path == Failure(str(path), "line 4 has no path", {"start": "", "Agent": "Bo"})
    assert invalid_time.error.startswith("line 5: 'soon' is not a time")
    assert invalid_time.columns["Agent"] == "Cy"
    assert whole_file.file == "c.wav"
    assert whole_file.span is None


def test_list_input_items_keeps_all_null_data_frame_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = FrameTable([["path"], ["a.wav"], [""], ["b.wav"]])
    assert list_input_items([frame], {}) == [
        InputItem("a.wav", "a.wav"),
        Failure("the data frame", "row 1 has no path"),
        InputItem("b.wav", "b.wav"),
    ]


def test_list_input_items_returns_one_failure_for_unreadable_table(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("name,label\na.wav,joy\n")
    (failure,) = list_input_items([str(path)], {})
    assert failure.file == str(path)
    assert failure.error.startswith("has no path column")


def test_list_input_items_treats_only_argument_dash_as_stdin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    argument_item, cell_item = list_input_items(["-", FrameTable([["path"], ["-"]])], {})
    assert argument_item.path == "-"
    assert cell_item.path == "./-"


def test_map_recordings_groups_spans_by_file_and_preserves_order():
    first_span = InputItem("first", "a.wav", Span(0, 1))
    whole_file = InputItem("whole", "a.wav")
    second_span = InputItem("second", "a.wav", Span(1, 2))
    failure = Failure("b.wav", "unreadable")
    received_groups = []

    def process_groups(groups):
        received_groups.extend(groups)
        return [[item.file for item in group] for group in groups]

    results = list(map_recordings(process_groups, [first_span, whole_file, failure, second_span]))
    assert results == ["first", "whole", failure, "second"]
    assert received_groups == [[first_span, second_span], [whole_file]]
