"""Other tools' corpus formats, observed through `load_corpus` and `list_input_items`."""

import csv
import gzip
import json
import re

import pytest

from intone import CorpusError, Failure
from intone.corpora import ReadOptions, load_corpus
from intone.io.inputs import is_table_input, list_input_items
from intone.io.manifests.commands import parse_conversion_command
from intone.io.table_errors import TableError
from intone.results import Span


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_files(tmp_path):
    def write_contents(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode()
            (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    return write_contents


def format_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def load_fields(data, *names, **options):
    clips = load_corpus(data, ReadOptions(**options)).clips
    return [tuple(getattr(clip, name) for name in names) for clip in clips]


def load_paths(data, root):
    return [clip.path.absolute().relative_to(root).as_posix() for clip in load_corpus(data).clips]


AUDIOFOLDER = {
    "set/train/a.wav": "",
    "set/train/unlisted.wav": "",
    "set/train/metadata.csv": "file_name,label,speaker\na.wav,joy,ann\n",
    "set/data/test-1/a.wav": "",
    "set/data/test-1/metadata.jsonl": format_json_lines({"file_name": "a.wav", "label": "anger"}),
}


def test_audiofolder_takes_splits_from_directories(write_files, tmp_path):
    write_files(AUDIOFOLDER)
    corpus = load_corpus("set")
    assert load_paths("set", tmp_path) == ["set/data/test-1/a.wav", "set/train/a.wav"]
    assert [clip.label for clip in corpus.clips] == ["anger", "joy"]
    assert [clip.get_value("split") for clip in corpus.clips] == ["test", "train"]
    assert corpus.notes == ["1 files that the manifest does not list were skipped"]


def test_audiofolder_input_lists_every_file_with_its_metadata(write_files):
    write_files(AUDIOFOLDER)
    _, listed, unlisted = list_input_items(["./set"], {})
    assert listed.file == "./set/train/a.wav"
    assert listed.columns == {"label": "joy", "speaker": "ann", "split": "train"}
    assert listed.speaker == "ann"
    assert unlisted.columns == {}


@pytest.mark.parametrize(
    "metadata", ["file_name,text\njoy/a.wav,hi\n", "id|text\na|hi\n", 'file_name,label\na,"x\n']
)
def test_class_directories_are_used_if_metadata_has_no_labels(metadata, write_files):
    write_files({"set/joy/a.wav": "", "set/metadata.csv": metadata})
    assert load_fields("set", "label") == [("joy",)]
    assert [item.file for item in list_input_items(["set"], {})] == ["set/joy/a.wav"]


def test_audiofolder_error_names_metadata_file(write_files):
    write_files({"set/train/a.wav": "", "set/train/metadata.csv": "file_name,label,start\na,b,x"})
    with pytest.raises(CorpusError, match=r"set, train/metadata\.csv, line 2: 'x' is not a time"):
        load_corpus("set")


@pytest.mark.parametrize("name", ["train.json", "train.jsonl", "train.json.gz"])
def test_nemo_manifest_rows_are_spans(name, write_files, tmp_path):
    manifest = format_json_lines(
        {"audio_filepath": "b.wav", "offset": 2.5, "duration": 1.5, "label": "joy"},
        {"audio_filepath": "wav/a.wav", "duration": 3, "label": "anger"},
    )
    write_files({f"lists/{name}": manifest, "lists/b.wav": "", "wav/a.wav": ""})
    path = f"lists/{name}"
    assert load_paths(path, tmp_path) == ["lists/b.wav", "wav/a.wav"]
    assert load_fields(path, "corpus", "start", "end") == [("train", 2.5, 4), ("train", None, None)]
    assert [item.span for item in list_input_items([path], {})] == [Span(2.5, 4), None]


def build_recording(*sources, **fields):
    sources = [{"type": "file", "channels": channels, "source": path} for path, channels in sources]
    return {"id": "call", "sources": sources, "sampling_rate": 16000, "duration": 9, **fields}


def build_supervision(start, duration, channel=0, **fields):
    times = {"start": start, "duration": duration, "channel": channel}
    return {
        "id": f"s{start}",
        "recording_id": "call",
        **times,
        "custom": {"emotion": "joy"},
        **fields,
    }


def test_lhotse_supervisions_are_joined_with_recordings(write_files, tmp_path):
    recording = build_recording(("wav/mono.wav", [0]), ("wav/stereo.wav", [1, 2]))
    supervisions = [
        build_supervision(0, 1, speaker="Ann"),
        build_supervision(1, 2, channel=2),
        build_supervision(3, 1, channel=[1, 2]),
    ]
    write_files(
        {
            "data/x_recordings_dev.jsonl.gz": format_json_lines(recording),
            "data/x_supervisions_dev.jsonl.gz": format_json_lines(*supervisions),
            "wav/mono.wav": "",
            "wav/stereo.wav": "",
        }
    )
    path = "data/x_supervisions_dev.jsonl.gz"
    assert load_paths(path, tmp_path) == ["wav/mono.wav", "wav/stereo.wav", "wav/stereo.wav"]
    assert load_fields(path, "id", "start", "end", "channel", "speaker", "label") == [
        ("s0", 0, 1, None, "ann", "joy"),
        ("s1", 1, 3, 1, None, "joy"),
        ("s3", 3, 4, None, None, "joy"),
    ]
    items = list_input_items(["data/x_recordings_dev.jsonl.gz"], {})
    assert [item.file for item in items] == ["wav/mono.wav", "wav/stereo.wav"]


def test_lhotse_supervisions_without_recordings_match_file_stems(write_files, tmp_path):
    write_files({"s.jsonl": format_json_lines(build_supervision(0, 1)), "wav/call.flac": ""})
    assert load_paths("s.jsonl", tmp_path) == ["wav/call.flac"]


def test_lhotse_cut_offsets_and_clips_its_supervisions(write_files):
    cut = {"id": "c", "start": 5, "duration": 3, "channel": 0, "type": "MonoCut"}
    cut["recording"] = build_recording(("a.wav", [0]))
    cut["supervisions"] = [build_supervision(-1, 2), build_supervision(1.5, 9)]
    write_files({"cuts.json": json.dumps([cut], indent=1)})
    assert load_fields("cuts.json", "start", "end") == [(5, 6), (6.5, 8)]


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"tracks": []}, "MixedCut"),
        ({"recording": build_recording(("a", [0]), transforms=[{"name": "Speed"}])}, "'Speed'"),
        ({"recording": build_recording(("a", [1]))}, "has the channels [0]"),
        ({"recording": {"sources": 3}}, "invalid lhotse record"),
        ({}, "has no recording"),
    ],
)
def test_lhotse_unusable_cut_fails_alone(fields, expected_message, write_files):
    cut = {"id": "c", "start": 0, "duration": 1, "channel": 0, "supervisions": []}
    valid_cut = cut | {"recording": build_recording(("a.wav", [0]))}
    write_files({"cuts.jsonl": format_json_lines(valid_cut, cut | fields)})
    item, failure = list_input_items(["cuts.jsonl"], {})
    assert item.span == Span(0, 1)
    assert failure.error.startswith("line 2: ")
    assert expected_message in failure.error


KALDI_DIRECTORY = {
    "wav/my call.wav": "",
    "wav/b.sph": "",
    "data/dev/wav.scp": "r1 wav/my call.wav\r\nr2 sph2pipe -f wav -p -c 2 wav/b.sph |\n",
    "data/dev/segments": "u1 r1 0.5 2\nu2 r2 1 -1\n",
    "data/dev/utt2spk": "u1 ann\nu2 bo\n",
    "data/dev/spk2gender": "ann f\nbo m\n",
    "data/dev/utt2emo": "u1 joy\nu2 anger\n",
    "data/dev/text": "u1 good  morning\nu2\n",
}


@pytest.mark.parametrize("path", ["data/dev", "data/dev/wav.scp"])
def test_kaldi_directory_has_one_clip_per_utterance(path, write_files, tmp_path):
    write_files(KALDI_DIRECTORY)
    assert load_paths(path, tmp_path) == ["wav/my call.wav", "wav/b.sph"]
    assert load_fields(path, "id", "start", "end", "channel", "speaker", "label") == [
        ("u1", 0.5, 2, None, "ann", "joy"),
        ("u2", 1, None, 1, "bo", "anger"),
    ]
    assert is_table_input(path)
    first_item, _ = list_input_items([path], {})
    assert first_item.span == Span(0.5, 2)
    assert first_item.columns["text"] == "good  morning"
    assert first_item.columns["gender"] == "f"


def test_kaldi_directories_share_speakers_when_pooled(write_files):
    write_files(KALDI_DIRECTORY)
    write_files({name.replace("dev", "train"): text for name, text in KALDI_DIRECTORY.items()})
    assert load_fields(["data/dev", "data/train"], "speaker") == [("ann",), ("bo",)] * 2


def test_kaldi_speakers_that_equal_utterances_are_unknown(write_files):
    write_files(KALDI_DIRECTORY | {"data/dev/utt2spk": "u1 u1\nu2 u2\n"})
    assert load_fields("data/dev", "speaker") == [(None,), (None,)]


def test_kaldi_command_is_not_run(write_files, tmp_path):
    write_files({"d/wav.scp": "u1 touch marker |\nu2 a.wav\nu3 x.ark:17\n", "d/utt2emo": "u1 joy"})
    command_failure, item, archive_failure = list_input_items(["d"], {})
    assert command_failure.error.startswith("utterance 'u1': the audio is the output of")
    assert item.file == "a.wav"
    assert "Kaldi archive" in archive_failure.error
    with pytest.raises(CorpusError, match="commands are not run"):
        load_corpus("d")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("segments", "u1 r9 0 1\n", "utterance 'u1': wav.scp has no recording 'r9'"),
        ("segments", "u1 r1 0\n", "UTTERANCE RECORDING START END"),
        ("utt2emo", "u1 joy\nu1 anger\n", "utt2emo, line 2 repeats the key 'u1'"),
    ],
)
def test_kaldi_error_names_cause(name, content, expected_message, write_files):
    write_files(KALDI_DIRECTORY | {f"data/dev/{name}": content})
    with pytest.raises(CorpusError, match=re.escape(expected_message)):
        load_corpus("data/dev")


@pytest.mark.parametrize(
    "command",
    [
        "flac -c -d -s a/b.x |",
        "/opt/tools/sph2pipe -f wav a/b.x|",
        "sox 'a/b.x' -r 16000 -t wav -c 1 - |",
        'ffmpeg -v 8 -i "a/b.x" -f wav -ar 16000 -acodec pcm_s16le - |',
        "cat a/b.x",
    ],
)
def test_parse_conversion_command_returns_input_file(command):
    assert parse_conversion_command(command) == ("a/b.x", None)


def test_parse_conversion_command_returns_mapped_channel():
    command = "ffmpeg -threads 1 -i a.wav -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1 |"
    assert parse_conversion_command(command) == ("a.wav", 1)


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 1.1 |",
        "flac -cds a.flac | sox - -t wav - trim 1 |",
        "ffmpeg -ss 3 -i a.mp3 -f wav - |",
        "sph2pipe -t 1:2 a.sph |",
        "cat $DATA/a.wav |",
    ],
)
def test_parse_conversion_command_rejects_other_processing(command):
    with pytest.raises(TableError, match="commands are not run"):
        parse_conversion_command(command)


def build_task(task_id, url, *annotations):
    """Build a Label Studio task. An annotation is a list of (control name, value) pairs."""
    annotations = [
        {"result": [{"from_name": name, "value": value} for name, value in results]}
        for results in annotations
    ]
    return {"id": task_id, "data": {"url": url}, "annotations": annotations}


def build_choice(label):
    return [("sentiment", {"choices": [label]})]


def write_flat_export(name, rows):
    metadata = {"annotation_id": 1, "annotator": 1, "lead_time": 2.5}
    rows = [row | metadata for row in rows]
    with open(name, "w", newline="") as file:  # noqa: PTH123
        if name.endswith(".json"):
            json.dump(rows, file)
            return
        writer = csv.DictWriter(file, rows[0], delimiter="," if name.endswith(".csv") else "\t")
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {
                    key: json.dumps(cell) if isinstance(cell, list) else cell
                    for key, cell in row.items()
                }
            )


@pytest.mark.parametrize(
    ("url", "expected_path"),
    [
        ("/data/upload/1/0a1b2c3d-my_call.wav", "audio/my call.wav"),
        ("/data/upload/1/0a1b2c3d-b.wav", "media/0a1b2c3d-b.wav"),
        ("/data/local-files/?d=calls/ann/b.wav", "ann/b.wav"),
        ("s3://bucket/bo/b.wav", "bo/b.wav"),
        ("https://example.com/my%20call.wav?signature=1", "audio/my call.wav"),
        ("bo/b.wav", "bo/b.wav"),
    ],
)
def test_label_studio_url_matches_local_file(url, expected_path, write_files, tmp_path):
    names = ["audio/my call.wav", "media/0a1b2c3d-b.wav", "ann/b.wav", "bo/b.wav"]
    export = json.dumps([build_task(1, url, build_choice("Joy"))])
    write_files(dict.fromkeys(names, "") | {"export.json": export})
    assert load_paths("export.json", tmp_path) == [expected_path]


def test_label_studio_rejects_two_uploads_for_one_file(write_files):
    urls = ["/data/upload/1/00000000-a.wav", "/data/upload/1/11111111-a.wav"]
    tasks = [build_task(index, url, build_choice("joy")) for index, url in enumerate(urls)]
    write_files({"a.wav": "", "export.json": json.dumps(tasks)})
    with pytest.raises(CorpusError, match=r"task 0: both .* match a\.wav"):
        load_corpus("export.json")


@pytest.mark.parametrize("name", ["full.json", "min.json", "export.csv", "export.tsv"])
def test_label_studio_annotators_become_votes(name, write_files):
    labels = ["joy", "anger", "joy"]
    if name == "full.json":
        task = build_task(7, "a.wav", *map(build_choice, [*labels, "fear"]))
        task["annotations"][-1]["was_cancelled"] = True
        write_files({name: json.dumps([build_task(6, "unlabeled.wav"), task])})
    else:
        write_flat_export(name, [{"id": 7, "url": "a.wav", "sentiment": label} for label in labels])
    expected_votes = pytest.approx({"joy": 2 / 3, "anger": 1 / 3})
    assert load_fields(name, "id", "label", "votes") == [("a.wav", "joy", expected_votes)]


@pytest.mark.parametrize("name", ["full.json", "min.json", "export.csv"])
def test_label_studio_regions_are_clips(name, write_files):
    times = [{"start": 0.5, "end": 2, "channel": 0}, {"start": 3, "end": 4, "channel": 0}]
    speakers = [times[0] | {"labels": ["Ann"]}, times[1] | {"labels": ["Bo"]}]
    if name == "full.json":
        results = [("label", value) for value in speakers]
        results += [("emotion", times[0] | {"choices": ["joy"]})]
        results += [("emotion", times[1] | {"choices": ["anger"]}), ("arousal", {"rating": 4})]
        write_files({name: json.dumps([build_task(1, "a.wav", results)])})
    else:
        answers = {"label": speakers, "emotion": ["joy", "anger"], "arousal": [{"rating": 4}]}
        write_flat_export(name, [{"id": 1, "audio": "a.wav", **answers}])
    names = ("start", "end", "channel", "speaker", "label")
    assert load_fields(name, *names, columns={"speaker": "label"}) == [
        (0.5, 2, None, "ann", "joy"),
        (3, 4, None, "bo", "anger"),
    ]
    assert [clip.get_number("arousal") for clip in load_corpus(name).clips] == [4, 4]


def test_label_studio_rejects_flat_choices_that_lack_regions():
    regions = [{"start": start, "end": start + 1, "labels": ["x"]} for start in range(3)]
    write_flat_export("e.csv", [{"id": 1, "audio": "a.wav", "x": regions, "emotion": ["a", "b"]}])
    with pytest.raises(CorpusError, match="export the project as JSON"):
        load_corpus("e.csv")


@pytest.mark.parametrize(
    "content",
    [
        '[{"data": {"audio": "a.wav"}, "annotations": [3]}]',
        '[{"data": {"text": "hello"}, "annotations": []}]',
        '[{"audio_filepath": "a.wav"} {"audio_filepath": "b.wav"}]',
        '[{"audio_filepath": "a.wav"},',
        '{\n "segments": []\n}',
        "[1]",
        "[]",
    ],
)
def test_malformed_json_manifest_is_one_failure(content, write_files):
    write_files({"x.json": content})
    (failure,) = list_input_items(["x.json"], {})
    assert isinstance(failure, Failure)
    assert failure.file == "x.json"
