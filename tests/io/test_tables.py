"""Table parsing, column roles and path resolution, observed through `load_corpus`."""

import gzip
import io
import json
import logging
import re
import unicodedata

import openpyxl
import pytest

from intone import CorpusError
from intone.corpora import ReadOptions, load_corpus

CLEAN_CSV = "path,label,speaker,start,end\naudio/é.wav,colère,03,0.5,1.25\naudio/b.wav,joie,3,,\n"
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons": SEMICOLON_CSV,
    "decimal commas": SEMICOLON_CSV.replace("0.5", "0,5").replace("1.25", "1,25"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN_CSV.replace("\n", "\n,,,,\n\n"),
    "title rows": "Audio\nRecorded in May, by me\n\n" + CLEAN_CSV,
    "Excel sep line": "sep=;\n" + SEMICOLON_CSV,
    "uppercase": CLEAN_CSV.upper(),
    "padded cells": CLEAN_CSV.replace(",", " , "),
    "column synonyms": CLEAN_CSV.replace("path,label,speaker", "File Name,Emotion,Speaker ID"),
    "Windows paths": CLEAN_CSV.replace("audio/", "audio\\"),
    "absolute paths of another machine": CLEAN_CSV.replace("audio/", "C:\\Users\\me\\audio\\"),
    "file stems": CLEAN_CSV.replace("audio/", "").replace(".wav", ""),
    "NFD": unicodedata.normalize("NFD", CLEAN_CSV),
    "clock times": CLEAN_CSV.replace("0.5,1.25", "0:00.5,00:00:01.25"),
    "durations": CLEAN_CSV.replace("start,end", "offset,duration").replace("1.25", "0.75"),
    "onset and offset": CLEAN_CSV.replace("start,end", "onset,offset"),
    "ELAN": CLEAN_CSV.replace("start,end", "Begin Time - ss.msec,End Time - ss.msec"),
    "ELAN milliseconds": CLEAN_CSV.replace(
        "start,end", "Begin Time - msec,End Time - msec"
    ).replace("0.5,1.25", "500,1250"),
    "Praat": CLEAN_CSV.replace("start,end", "tmin,tmax"),
    "Raven": CLEAN_CSV.replace("path", "Begin File").replace(
        "start,end", "Begin Time (s),End Time (s)"
    ),
    "pandas timedeltas": CLEAN_CSV.replace(
        "0.5,1.25", "0 days 00:00:00.500000,0 days 00:00:01.250000"
    ).replace("3,,", "3,NaT,NaT"),
    "relative to the parent directory": CLEAN_CSV.replace("audio/", "data/audio/"),
    "exponents": CLEAN_CSV.replace("1.25", "1.25E+00"),
    "total row": CLEAN_CSV + "Total,2,,,\n",
    "NA": CLEAN_CSV.replace("3,,", "3,NA,NA"),
}
TYPED_HEADER = ["path", "label", "speaker", "start", "end"]
TYPED_ROWS = [["audio/é.wav", "Colère ", "03", 0.5, 1.25], ["audio/b.wav", "joie", 3.0, None, None]]


@pytest.fixture
def directory(tmp_path):
    """A directory named `data` that contains three empty files in `audio`."""
    audio_directory = tmp_path / "data" / "audio"
    audio_directory.mkdir(parents=True)
    for name in ("é.wav", "b.wav", "c.wav"):
        (audio_directory / name).touch()
    return audio_directory.parent


def load_table(directory, content, file_name="t.csv", **options):
    path = directory / file_name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_corpus(path, ReadOptions(**options))


def assert_equals_clean_corpus(corpus, directory):
    clips = corpus.clips
    assert [clip.path for clip in clips] == [directory / "audio/é.wav", directory / "audio/b.wav"]
    assert [clip.label for clip in clips] == ["colère", "joie"]
    assert [clip.speaker for clip in clips] == ["03", "3"]
    assert [clip.start for clip in clips] == [0.5, None]
    assert [clip.end for clip in clips] == [1.25, None]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_equals_clean_table(variant, directory):
    assert_equals_clean_corpus(load_table(directory, CSV_VARIANTS[variant]), directory)


def test_xlsx_equals_clean_table(directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes come first"])
    worksheet = workbook.create_sheet()
    for row in (["My study"], [], TYPED_HEADER, *TYPED_ROWS):
        worksheet.append(row)
    workbook.save(directory / "t.xlsx")
    assert_equals_clean_corpus(load_corpus(directory / "t.xlsx"), directory)


def test_xlsx_rejects_table_in_two_worksheets(directory):
    workbook = openpyxl.Workbook()
    for worksheet in (workbook.active, workbook.create_sheet("June")):
        worksheet.append(["path", "label"])
        worksheet.append(["b.wav", "joy"])
    workbook.save(directory / "t.xlsx")
    with pytest.raises(CorpusError, match="'Sheet' and 'June'"):
        load_corpus(directory / "t.xlsx")


def test_json_lines_equals_clean_table(directory):
    lines = [json.dumps(dict(zip(TYPED_HEADER, row, strict=True))) for row in TYPED_ROWS]
    assert_equals_clean_corpus(load_table(directory, "\n\n".join(lines), "t.jsonl"), directory)


@pytest.mark.parametrize("variant", ["clean", "decimal commas", "byte-order mark", "crlf"])
def test_stdin_table_resolves_paths_against_working_directory(variant, directory, monkeypatch):
    monkeypatch.chdir(directory)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV_VARIANTS[variant].encode())))
    corpus = load_corpus("-")
    assert_equals_clean_corpus(corpus, directory.relative_to(directory))
    assert corpus.paths == []


def test_stdin_table_error_names_standard_input(monkeypatch):
    content = CLEAN_CSV.replace("0.5", "soon").encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    with pytest.raises(CorpusError, match=r"^standard input, line 2: 'soon' is not a time"):
        load_corpus("-")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "it is empty"),
        ("audio/b.wav,joy\n", "no path column"),
        ("path,mood\naudio/b.wav,joy\n", "--column label=NAME"),
        ("path,label,Label\n", "two columns named 'label'"),
        (CLEAN_CSV.replace("0.5", "0,5"), "line 2 has more cells"),
        (CLEAN_CSV.replace("0.5", "soon"), "line 2: 'soon' is not a time"),
        (CLEAN_CSV.replace("0.5", "2"), "line 2: end (1.25 s) must be after start (2 s)"),
        (CLEAN_CSV.replace("start", "when"), "has an end column, 'end', but no start column"),
        (CLEAN_CSV.replace("0.5", ""), "line 2 has an end but no start"),
        (CLEAN_CSV.replace("start", "Start (samples)"), "in seconds or milliseconds"),
        ("path;label;start_ms\nb.wav;joy;1,250\n", "the comma in '1,250' is ambiguous"),
        (CLEAN_CSV.encode("cp1252"), "not UTF-8"),
        ('path,label\naudio/b.wav,"joy\naudio/c.wav,anger\n', "line 2: an unclosed quote"),
    ],
)
def test_invalid_table_error_names_cause(content, expected_message, directory):
    with pytest.raises(CorpusError, match=re.escape(expected_message)):
        load_table(directory, content)


def test_path_resolver_ignores_file_in_other_directory(directory):
    (clip,) = load_table(directory, "path,label\nother/b.wav,joy\n").clips
    assert not clip.path.exists()


def test_path_resolver_rejects_ambiguous_name(directory):
    (directory / "more").mkdir()
    (directory / "more/b.wav").touch()
    with pytest.raises(CorpusError, match=r"'b\.wav' is ambiguous"):
        load_table(directory, "path,label\nb.wav,joy\n")


@pytest.mark.parametrize(
    "paths", [("ann/b.wav", "bob/b.wav"), ("/gone/ann/b.wav", "/gone/bob/b.wav"), ("audio/b.mp3",)]
)
def test_path_resolver_does_not_substitute_file_with_same_stem(paths, directory):
    (directory / "b.wav").touch()
    rows = "".join(f"{path},joy\n" for path in paths)
    clips = load_table(directory, "path,label\n" + rows).clips
    assert [clip.path.exists() for clip in clips] == [False] * len(paths)


def test_table_logs_detected_columns(directory, caplog):
    with caplog.at_level(logging.INFO, logger="intone"):
        load_table(directory, CSV_VARIANTS["Raven"])
    assert "t.csv: reading path from 'Begin File', label from 'label'" in caplog.text
    assert "start from 'Begin Time (s)'" in caplog.text


def test_table_assigns_no_role_to_call_log_date_and_channel(directory):
    content = "path,label,start_time,duration,channel\nb.wav,joy,2026-03-01 09:15:00,5,phone\n"
    (clip,) = load_table(directory, content).clips
    assert clip.start is None
    assert clip.end is None
    assert clip.channel is None
    assert clip.get_value("channel") == "phone"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("channel", ["0", "1"]),
        ("Channel", ["L", "right"]),
        ("Selection,View,Channel", ["1,x,1", "2,x,2"]),
    ],
)
def test_channel_column_sets_zero_based_index(header, cells, directory):
    rows = "".join(f"b,joy,{cell}\n" for cell in cells)
    clips = load_table(directory, f"path,label,{header}\n{rows}").clips
    assert [clip.channel for clip in clips] == [0, 1]


@pytest.mark.parametrize(("disk_form", "cell_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_absolute_path_in_other_normal_form_is_resolved(disk_form, cell_form, directory):
    audio_path = directory.parent / unicodedata.normalize(disk_form, "été") / "ñ.wav"
    audio_path.parent.mkdir()
    audio_path.touch()
    cell = unicodedata.normalize(cell_form, str(audio_path))
    (clip,) = load_table(directory, f"path,label\n{cell},joy\n").clips
    assert clip.path.samefile(audio_path)


def test_lone_surrogates_in_cells_are_escaped(directory):
    record = {"path": "b\ud83d.wav", "label": "joy\ud83d", "note": "\udc80"}
    (clip,) = load_table(directory, json.dumps(record), "t.jsonl").clips
    assert (clip.id, clip.label) == ("b\\ud83d.wav", "joy\\ud83d")
    assert clip.get_value("note") == "\\udc80"


def test_gzipped_table_equals_clean_table(directory):
    content = gzip.compress(CLEAN_CSV.encode())
    assert_equals_clean_corpus(load_table(directory, content, "t.csv.gz"), directory)


@pytest.mark.parametrize("file_name", ["t.xlsx", "t.parquet", "t.jsonl.gz"])
@pytest.mark.parametrize(
    "content", [b"", b"PK\x05\x06" + bytes(18), gzip.compress(b"{}", mtime=0)[:-9]]
)
def test_corrupt_binary_table_error_names_file(file_name, content, directory):
    with pytest.raises(CorpusError, match=re.escape(file_name)):
        load_table(directory, content, file_name)
