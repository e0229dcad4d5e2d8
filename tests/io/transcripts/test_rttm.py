import pytest

from intone.io.segments import SegmentTable


@pytest.mark.parametrize(
    ("file_id", "channel_ids", "channel_mode", "expected_channels"),
    [
        ("waveform", ["1", "1"], "auto", [None, None]),
        ("<NA>", ["0", "1"], "auto", [0, 1]),
        ("my call 2", ["1", "2"], "each", [0, 1]),
        ("my_call_2", ["A", "B"], "auto", [0, 1]),
        ("my call 2", ["A", "B"], "mix", [None, None]),
    ],
)
def test_rttm_reader_accepts_diarization_tool_dialects(
    file_id, channel_ids, channel_mode, expected_channels, tmp_path
):
    path = tmp_path / "a.rttm"
    path.write_text(
        "".join(
            f"SPEAKER {file_id} {channel_id} -0.008 1.5 <NA> <NA> Speaker 1 <NA> <NA>\n"
            for channel_id in channel_ids
        )
    )
    spans = SegmentTable(path, channel_mode, {}).get_spans("my call 2.wav")
    assert [span.channel for span in spans] == expected_channels
    for span in spans:
        assert span.start == 0
        assert span.end == 1.492
        assert span.speaker == "Speaker 1"


@pytest.mark.parametrize(
    ("fields", "expected_speaker"),
    [
        ("Ann 1 <NA>", "Ann"),
        ("Ann 1", "Ann"),
        ("Ann 0.93 0", "Ann"),
        ("Ann Lee 100 <NA>", "Ann Lee"),
        ("Ann Lee", "Ann Lee"),
        ("Caller 2 <NA> <NA>", "Caller 2"),
        ("Speaker 2 <NA>", "Speaker 2"),
        ("7 1 <NA>", "7"),
        ("<NA> <NA> <NA>", None),
    ],
)
def test_rttm_reader_separates_speaker_from_confidence(fields, expected_speaker, tmp_path):
    path = tmp_path / "a.rttm"
    path.write_text(f"SPKR-INFO a 1 <NA> <NA>\nSPEAKER a 1 0 1.5 <NA> <NA> {fields}\n")
    (span,) = SegmentTable(path, "auto", {}).get_spans("a.wav")
    assert span.speaker == expected_speaker
