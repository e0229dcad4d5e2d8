"""Quoting and line numbers in delimited text."""

import csv
import io
import random

import pytest

from intone import CorpusError
from intone.io.delimited import DELIMITERS, iter_delimited_rows
from intone.io.tables import TextLayout, read_raw_table


@pytest.fixture
def read_table(tmp_path):
    def read_content(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode())
        return read_raw_table(path, {"path", "start"}, "path column")

    return read_content


@pytest.mark.parametrize(
    "texts",
    [
        ['"Give me my money', "Let me check", "So sad"],
        ['"Give me my money,', 'or I leave," he said.', "So sad"],
        ['"Give me my money,', "now,", 'or I leave"'],
        ['"No," he said', 'a 5" nail', '"'],
    ],
)
def test_tab_separated_rows_keep_unbalanced_quotes(texts, read_table):
    lines = [f"{index}00\t{index}50\t{text}\n" for index, text in enumerate(texts)]
    table = read_table("start\tend\ttext\n" + "".join(lines))
    assert [row["text"] for _, row in table.rows] == texts


@pytest.mark.parametrize(
    "content",
    [
        'start,end,note\n0.1,1.8,"rude\n1.9,3.4,ok\n',
        'start,end,note\n0.1,1.8,"rude\n1.9,3.4,ok"\n',
        'start,end,note\n0.1,1.8,"rude, loud\n1.9,3.4,ok"\n',
        'note;start;end\n"rude;0,1;1,8\nok";1,9;3,4\n',
        'path,label,note\nclips/a,joy,"quiet\nclips/b,joy,"loud"\n',
        'path,label,note\nann,joy,"quiet\nbo,joy,\n',
        'path,label,note\na.wav,"joy,"quiet"\n',
        'path,label\na.wav,"joy',
        'path,label\n"a.wav,joy\nb.wav,joy"\n',
        'path\n"a.wav\nb.wav"\n',
    ],
)
def test_unclosed_quote_error_names_line(content, read_table):
    with pytest.raises(CorpusError, match=r"t\.csv, line 2: an unclosed quote"):
        read_table(content)


def test_quoted_line_break_keeps_physical_line_numbers(read_table):
    table = read_table('"Ann\'s title\r\npath;;note\r\na.wav;;"see\r\nalso b.wav"\r\nb.wav;;x\r\n')
    assert table.rows == [
        (3, {"path": "a.wav", "note": "see\nalso b.wav"}),
        (5, {"path": "b.wav", "note": "x"}),
    ]
    assert table.layout == TextLayout(";", ["path", "", "note"], "\r\n")


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_iter_delimited_rows_inverts_csv_writer(delimiter):
    rng = random.Random(0)
    pieces = ["word", " ", '"', "\n", "é", *DELIMITERS]
    rows = [
        [f"{index}.wav", *(f"a{''.join(rng.choices(pieces, k=6))}z" for _ in range(3))]
        for index in range(300)
    ]
    for row in rows:
        row.append("1.5")
        rng.shuffle(row)
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    assert [row.cells for row in iter_delimited_rows(buffer.getvalue(), delimiter)] == rows


def test_stray_quotes_never_lose_a_row(read_table):
    rng = random.Random(0)
    for _ in range(300):
        delimiter = rng.choice(DELIMITERS)
        step = rng.choice([1, -1])  # The note is the last column, or the first.
        notes = rng.choices(["ok", '"open', 'close"', '"both"', 'in"side', ""], k=4)
        rows = [("path", "note"), *((f"{index}.wav", note) for index, note in enumerate(notes))]
        try:
            table = read_table("\n".join(delimiter.join(row[::step]) for row in rows))
        except CorpusError as error:
            assert "unclosed quote" in str(error)
            assert delimiter != "\t"
        else:
            assert [row["path"] for _, row in table.rows] == [path for path, _ in rows[1:]]
