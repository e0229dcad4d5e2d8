"""The limits hold: files past them are refused early, and the cost below them is linear."""

import subprocess
import sys

import pytest

from intone.errors import CorpusError
from intone.io.transcripts import limits, read_transcript

# Reads and aligns each file with a cap on additional address space and on CPU time.
CAPPED_PROGRAM = """
import resource, sys
from pathlib import Path
from intone.errors import CorpusError
from intone.io.transcripts import read_segments, read_transcript
from intone.results import Span
from intone.transcription.alignment import align_words

used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + int(sys.argv[1]),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
segments = [Span(index, index + 1, speaker=str(index)) for index in range(20)]
for path in map(Path, sys.argv[2:]):
    try:
        if path.suffix == ".rttm":
            print(len(read_segments(path, "auto")))
            continue
        words = [span for _, span in read_transcript(path)]
        align_words(segments, words)
        print(len(words))
    except CorpusError as error:
        print(str(error)[-100:])
"""
DOCUMENTED_MEMORY_BYTES = 2e9
SCALE = 1 / 100

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and RLIMIT_AS")


def read_with_caps(content_by_name, memory_bytes, directory):
    paths = [directory / name for name in content_by_name]
    for path in paths:
        path.write_text(content_by_name[path.name])
    arguments = [sys.executable, "-c", CAPPED_PROGRAM, str(int(memory_bytes)), *paths]
    completed = subprocess.run(arguments, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    return dict(zip(content_by_name, completed.stdout.splitlines(), strict=True))


@pytest.mark.slow
@requires_linux
def test_memory_is_proportional_to_the_cue_limit(tmp_path):
    count = int(SCALE * limits.MAX_CUE_COUNT)
    content_by_name = {
        "a.csv": "start,end,word\n" + "10.5,11.5,word\n" * count,
        "a.json": "[" + ",".join(['{"start":10.5,"end":11.5,"word":"word"}'] * count) + "]",
        "a.srt": "00:10,5 --> 00:11,5\nword\n" * count,
        "a.ctm": "call 1 10.5 1 word\n" * count,
        "a.txt": "tx\tAnn\t10.5\t11.5\tword\n" * count,
        "a.TextGrid": f'"ooTextFile" "TextGrid" 0 9 1 "IntervalTier" "words" 0 9 {count} '
        + '10.5 11.5 "word" ' * count,
    }
    outputs = read_with_caps(content_by_name, SCALE * DOCUMENTED_MEMORY_BYTES, tmp_path)
    assert set(outputs.values()) == {str(count)}


@pytest.mark.slow
@requires_linux
def test_dense_files_are_refused_before_they_are_parsed(tmp_path):
    content_by_name = {
        "a.json": "[" + "{}," * (limits.MAX_JSON_TOKEN_COUNT // 2 + 1),
        "a.eaf": "<a/>" * (limits.MAX_XML_TOKEN_COUNT + 1),
        "a.csv": "start,end,word\n" + "0,1,a\n" * (limits.MAX_CUE_COUNT + 1),
        "a.stm": "call 1 Ann 0 1" + " ab" * limits.MAX_CUE_CHARACTERS,
    }
    outputs = read_with_caps(content_by_name, 30e6, tmp_path)
    assert all("exceeds the limit" in output for output in outputs.values()), outputs


@pytest.mark.slow
@requires_linux
def test_long_tokens_do_not_take_quadratic_time(tmp_path):
    length = 100_000
    timing = "00:01,0 --> 00:02,0\n"
    content_by_name = {
        "fields.rttm": "SPEAKER " + "1 " * (length // 4),
        "digits.srt": "1" * length + "x --> 2",
        "spaces.srt": timing + "a" + " " * length + "b",
        "tags.vtt": timing + "<v a" * (length // 4),
        "classes.vtt": timing + "<v.a" * (length // 4),
        "quotes.TextGrid": '"' * (length + 1),
        "digits.txt": "1" * length + "x\t1",
    }
    outputs = read_with_caps(content_by_name, 100e6, tmp_path)
    assert outputs["spaces.srt"] == outputs["tags.vtt"] == outputs["classes.vtt"] == "1"


@pytest.mark.parametrize("suffix", [".json", ".srt", ".csv", ".TextGrid", ".txt"])
def test_oversized_file_is_refused(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(CorpusError, match="size limit of 100 MB"):
        read_transcript(path)


def test_too_many_cues_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CUE_COUNT", 2)
    (tmp_path / "a.vtt").write_text("00:01.0 --> 00:02.0\n<v A>a<v B>b<v C>c")
    with pytest.raises(CorpusError, match="limit of 2 words"):
        read_transcript(tmp_path / "a.vtt")
