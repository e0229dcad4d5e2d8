"""Every format, read as a transcript and as segments."""

import gzip
import json
import random
from pathlib import Path

import pytest

from helpers.transcripts import FILES, FILES_WITH_SPEAKERS, TURNS, build_textgrid
from intone.errors import CorpusError
from intone.io import annotations
from intone.io.segments import SegmentTable
from intone.io.transcript_index import TranscriptIndex
from intone.io.transcripts import NoTranscriptError, read_segments, read_transcript
from intone.results import Result, Segment, Span
from intone.transcription.alignment import align_words

TURN_SPANS = [Span(start, end) for start, end, _, _ in TURNS]
TURN_TEXTS = [text for *_, text in TURNS]


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding, newline="")
        return tmp_path / name

    return write_content


def read_spans(path):
    return [span for _, span in read_transcript(path)]


def read_text(path):
    return "".join(span.text for span in read_spans(path)).strip()


def assert_speakers_alternate(spans, name):
    first, second, third = (span.speaker for span in spans)
    if name in FILES_WITH_SPEAKERS:
        assert first == third != second
        assert None not in (first, second)
    else:
        assert first is second is third is None


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("is_windows", [False, True])
def test_transcript_has_each_turn_once(name, is_windows, write_file):
    content = "\ufeff" + FILES[name].replace("\n", "\r\n") if is_windows else FILES[name]
    words = TranscriptIndex(write_file(name, content)).read_words("call.wav")
    segments, unaligned_count = align_words(TURN_SPANS, words)
    assert [segment.text for segment in segments] == TURN_TEXTS
    assert unaligned_count == 0
    assert_speakers_alternate(segments, name)


@pytest.mark.parametrize("name", FILES)
def test_segments_are_the_turns(name, write_file):
    spans = SegmentTable(write_file(name, FILES[name]), "auto", {}).get_spans("call.wav")
    spans.sort(key=lambda span: span.start)
    assert [span.start for span in spans] == [span.start for span in TURN_SPANS]
    if name != "youtube.vtt":  # A caption is displayed until the next one.
        assert [span.end for span in spans] == [span.end for span in TURN_SPANS]
    assert all(text in span.columns.values() for span, text in zip(spans, TURN_TEXTS, strict=True))
    assert_speakers_alternate(spans, name)


@pytest.mark.parametrize("name", FILES)
def test_corrupted_file_raises_only_corpus_error(name, write_file):
    rng = random.Random(0)
    content = FILES[name]
    insertions = ["", "null", "9" * 400, "-", "[]", "{}", '"', "\t", "\n", "1e999", "²", "\0"]
    error_count = 0
    for _ in range(25):
        index = rng.randrange(len(content))
        remainder = content[index + rng.choice([0, 1, 3, 8, len(content)]) :]
        path = write_file(name, content[:index] + rng.choice(insertions) + remainder)
        try:
            read_transcript(path)
            read_segments(path, "auto")
        except CorpusError as error:
            assert name in str(error)
            error_count += 1
    assert error_count


@pytest.mark.parametrize(
    ("name", "format_result"),
    [
        ("a.TextGrid", annotations.format_textgrid),
        ("a.eaf", annotations.format_elan),
        ("a.txt", annotations.format_audacity_labels),
        ("a.vtt", annotations.format_webvtt),
        ("a.json", lambda result, _: json.dumps([result.to_dict()])),
    ],
)
@pytest.mark.parametrize("has_text", [False, True])
def test_intone_output_is_read_back_as_segments(name, format_result, has_text, write_file):
    tracks = [(0, "Ann Lee"), (1, None), (None, "speaker_2")]
    segments = [
        Segment(
            span.start,
            span.end,
            "anger",
            1.0,
            {"anger": 1.0},
            channel=channel,
            speaker=speaker,
            text='a "b" <c>' if has_text else None,
        )
        for span, (channel, speaker) in zip(TURN_SPANS, tracks, strict=True)
    ]
    result = Result("a.wav", 8.0, "anger", 1.0, {"anger": 1.0}, segments)
    path = write_file(name, format_result(result, Path("a.wav")))
    spans = sorted(SegmentTable(path, "auto", {}).get_spans("a.wav"), key=lambda span: span.start)
    assert [(span.start, span.end) for span in spans] == [turn[:2] for turn in TURNS]
    assert [(span.channel, span.speaker) for span in spans] == tracks
    if has_text and name not in ("a.txt", "a.vtt"):
        assert [span.text for span in read_spans(path)] == [' a "b" <c>'] * 3
    else:
        with pytest.raises(NoTranscriptError):
            read_transcript(path)


def test_webvtt_timeline_with_custom_classes_is_not_a_transcript(write_file):
    result = Result("a.wav", 1, "calm", 1, {"calm": 1}, [Segment(0, 1, "calm", 1, {"calm": 1})])
    with pytest.raises(NoTranscriptError, match="emotion timeline"):
        read_transcript(write_file("a.vtt", annotations.format_webvtt(result, Path("a.wav"))))


def test_webvtt_empty_cue_takes_no_identifier_or_comment(write_file):
    path = write_file(
        "a.vtt",
        "WEBVTT\n\nid-1\n00:00.0 --> 00:01.0\n\nid-2\n00:01.0 --> 00:02.0\n\nNOTE private\n\n"
        "id-3\n00:02.0 --> 00:03.0\nNOTE this down\n\nNOTE private\n",
    )
    assert read_spans(path) == [Span(2, 3, text=" NOTE this down")]


def test_webvtt_voices_in_one_cue_are_separate(write_file):
    path = write_file(
        "a.vtt", "WEBVTT\n\n00:00.0 --> 00:02.0\n<v.loud Ann>yes</v>\n<v B &amp; C>why"
    )
    assert read_spans(path) == [
        Span(0, 1, speaker="Ann", text=" yes"),
        Span(1, 2, speaker="B & C", text=" why"),
    ]


@pytest.mark.parametrize(
    "lines", [["no", "no", "no"], ["Listen: it broke", "I see", "so sad"], ["anger", "is bad"]]
)
def test_subtitles_keep_text_that_resembles_a_convention(lines, write_file):
    cues = [f"00:0{index},0 --> 00:0{index + 1},0\n{line}\n\n" for index, line in enumerate(lines)]
    assert read_text(write_file("a.srt", "".join(cues))) == " ".join(lines)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([" a", " speech", "-to", "-text", " test"], "a speech-to-text test"),
        (["你好", "世界"], "你好世界"),
        (["good", "morning"], "good morning"),
    ],
)
def test_json_words_keep_their_spacing(words, text, write_file):
    entries = [{"word": word, "start": 0, "end": 1} for word in words]
    assert read_text(write_file("a.json", {"text": text, "words": entries})) == text


def test_aws_punctuation_joins_the_word_of_its_channel(write_file):
    def build_channel(label, word):
        times = {"start_time": "0", "end_time": "1"}
        items = [
            {"type": "pronunciation", "alternatives": [{"content": word}], **times},
            {"type": "punctuation", "alternatives": [{"content": "?"}]},
        ]
        return {"channel_label": label, "items": items}

    channels = [build_channel("ch_0", "Hello"), build_channel("ch_1", "Who")]
    path = write_file("a.json", {"results": {"channel_labels": {"channels": channels}}})
    assert [(span.channel, span.text) for span in read_spans(path)] == [
        (0, " Hello?"),
        (1, " Who?"),
    ]


@pytest.mark.parametrize(
    "document",
    [
        {
            "id": "1",
            "audio_duration": 1,
            "words": [{"start": 0, "end": 900, "text": "a", "channel": n} for n in "12"],
        },
        {
            "results": [
                {"channelTag": n, "resultEndTime": "1s", "alternatives": [{"transcript": "a"}]}
                for n in (1, 2)
            ]
        },
        {
            "results": {
                "channels": [{"alternatives": [{"words": [{"start": 0, "end": 1, "word": "a"}]}]}]
                * 2
            }
        },
    ],
)
def test_json_channels_are_zero_based(document, write_file):
    path = write_file("a.json", document)
    assert [span.channel for _, span in read_segments(path, "auto")] == [0, 1]
    assert {span.channel for _, span in read_segments(path, "mix")} == {None}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_table_of_whole_seconds_stays_in_seconds(name, write_file):
    text = "start,end,text\n0,20,greeting\n20,95,complaint\n"
    path = write_file(name, text.replace(",", "\t") if name == "a.tsv" else text)
    assert [span.end for _, span in read_segments(path, "auto")] == [20, 95]
    assert [span.end for span in read_spans(path)] == [20, 95]


def test_whisper_tsv_with_unbalanced_quotes_keeps_its_rows(write_file):
    texts = ['"Give it back,', 'or I leave," he said.', '"So sad']
    rows = [f"{index}000\t{index}900\t{text}\n" for index, text in enumerate(texts, 1)]
    path = write_file("a.tsv", "start\tend\ttext\n" + "".join(rows))
    assert [span.text.strip() for span in read_spans(path)] == texts


def test_gzipped_lhotse_supervisions_are_read(tmp_path):
    path = tmp_path / "supervisions.jsonl.gz"
    path.write_bytes(gzip.compress(FILES["lhotse.jsonl"].encode()))
    assert [
        word.text.strip() for word in TranscriptIndex(path).read_words("call.wav")
    ] == TURN_TEXTS


def test_textgrid_in_utf16_keeps_quotes_and_keywords(write_file):
    text = 'fünf "item [2]" ! xmin = 3'
    path = write_file("a.TextGrid", build_textgrid({"Mary": [(0, 1, 0, text)]}), "utf-16")
    assert read_spans(path) == [Span(0, 1, text=f" {text}")]


def test_elan_annotations_without_values_are_segments(write_file):
    path = write_file("a.txt", "default\t\t0.0\t1.5\t1.5\t\ndefault\t\t2.5\t4.5\t2.0\t\n")
    assert [(span.start, span.end) for _, span in read_segments(path, "auto")] == [
        (0, 1.5),
        (2.5, 4.5),
    ]
    assert read_transcript(path) == []


def test_eaf_slots_without_times_are_spaced_evenly(write_file):
    values = [' TIME_VALUE="1000"', "", ' TIME_VALUE="3000"']
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{i}"{value}/>' for i, value in enumerate(values))
    words = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{i}" TIME_SLOT_REF1="{i}" '
        f'TIME_SLOT_REF2="{i + 1}"><ANNOTATION_VALUE>{word}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        for i, word in enumerate("ab")
    )
    body = f'<TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="words">{words}</TIER>'
    path = write_file("a.eaf", f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>")
    assert read_spans(path) == [Span(1, 2, text=" a"), Span(2, 3, text=" b")]


def test_json_lone_surrogate_becomes_a_replacement_character(write_file):
    entry = {"start": 0, "end": 1, "text": "a \ud83d b", "speaker": "\udc00"}
    path = write_file("a.json", {"segments": [entry]})
    assert read_spans(path) == [Span(0, 1, speaker="\ufffd", text=" a \ufffd b")]
    assert read_segments(path, "auto")[0][1].columns == {"text": "a \ufffd b"}


INVALID_FILES = {
    "deep.json": ("[" * 200_000, "nested too deeply"),
    "deep.jsonl": ("[" * 200_000, "nested too deeply"),
    "huge.json": (f'[{{"start": {10**400}, "end": 2, "text": "a"}}]', "too large"),
    "huger.json": (f'[{{"start": {"1" * 5000}}}]', "not valid JSON"),
    "nan.json": ('[{"start": NaN, "end": 2, "text": "a"}]', "invalid time range"),
    "list-text.json": ('[{"start": 0, "end": 2, "text": ["a"]}]', "must be a string"),
    "no-end.json": ('[{"start": 0, "text": "a"}]', "has no 'end'"),
    "untimed.json": ('{"results": [{"alternatives": [{"transcript": "a"}]}]}', "WordTimeOffsets"),
    "queued.json": ('{"id": 1, "audio_url": "", "words": null, "status": "queued"}', "queued"),
    "truncated.TextGrid": (FILES["short.TextGrid"][:-20], "end of the file"),
    "entity.eaf": ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "document type"),
    "short.ctm": ("call 1 0.5 word", "line 1: invalid CTM"),
    "reversed.stm": ("call 1 Ann 2 1 word", "line 1: invalid time range"),
    "frames.txt": ("tx\tAnn\t00:00:01:05\t00:00:02:10\tword", "is not a time"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_the_cause(name, write_file):
    content, cause = INVALID_FILES[name]
    path = write_file(name, content)
    with pytest.raises(CorpusError, match=f"{name}.*{cause}"):
        read_transcript(path)
    with pytest.raises(CorpusError, match=f"{name}.*{cause}"):
        read_segments(path, "auto")
