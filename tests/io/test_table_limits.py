"""Oversized and extreme tables, read in a process whose memory and CPU time are capped."""

import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from intone.io.table_limits import MAX_ROW_COUNT, MAX_TABLE_BYTES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits"),
]

# RLIMIT_DATA, unlike RLIMIT_AS, excludes shared libraries and reserved address space.
READER_SCRIPT = """
import json, resource, sys
from pathlib import Path
import openpyxl
from intone.io.inputs import list_input_items

used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 150 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (12, 12))
outcomes = {}
for path in Path(sys.argv[1]).iterdir():
    items = list_input_items([path], {})
    outcomes[path.name] = getattr(items[0], "error", f"{len(items)} items")
print(json.dumps(outcomes))
"""
EXPECTED_OUTCOMES = {
    "formatted-cells.xlsx": "1 items",
    "last-row.xlsx": "1 items",
    "expanding.xlsx": "100 times its size",
    "expanding.jsonl.gz": "100 times its size",
    "oversized.csv": "500 MB",
    "many-rows.csv": "2,000,000 rows",
    "many-columns.csv": "16,384 columns",
    "distinct-keys.jsonl": "30,000,000 cells",
    "long-line.csv": "line 2 exceeds the limit",
    "deep.jsonl": "line 1 is nested too deeply",
    "deep.json": "record 1 is nested too deeply",
    "huge-integer.jsonl": "line 1 has a number that is too large",
    "huge-time.csv": "line 2: the time '1e300' is too large",
    "long-digits.csv": "is not a time",
    "unclosed-quotes.tsv": "20000 items",
}


def write_workbook(path, formatted_cells):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "label"])
    workbook.active.append(["a.wav", "joy"])
    for row, column in formatted_cells:
        workbook.active.cell(row, column).number_format = "0.00"
    workbook.save(path)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    write_workbook(directory / "formatted-cells.xlsx", [(row, 16_384) for row in range(1, 5000)])
    write_workbook(directory / "last-row.xlsx", [(200_000, 1)])
    with zipfile.ZipFile(directory / "expanding.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"<si/>" * 10**6)
    # Concatenated gzip members are one stream, of 100 MB.
    (directory / "expanding.jsonl.gz").write_bytes(gzip.compress(b" " * 10**7) * 10)
    with (directory / "oversized.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    texts = {
        "many-rows.csv": "path\n" + "a\n" * (MAX_ROW_COUNT + 1),
        "many-columns.csv": "path," + ",".join(f"c{index}" for index in range(20_000)),
        "distinct-keys.jsonl": "".join(
            f'{{"path": "a", "c{index}": 1}}\n' for index in range(9999)
        ),
        "long-line.csv": "path\n" + "," * (10**7 + 1),
        "deep.jsonl": '{"path": ' + "[" * 10**6,
        "deep.json": "[" * 10**6,
        "huge-integer.jsonl": '{"path": "a.wav", "start": ' + "9" * 5000 + "}",
        "huge-time.csv": "path,start\na.wav,1e300\n",
        "long-digits.csv": "path,start\na.wav," + "9" * 10**5 + "x\n",
        "unclosed-quotes.tsv": "path\ttext\n" + '/a.wav\t"word\n' * 20_000,
    }
    for name, text in texts.items():
        (directory / name).write_text(text)
    command = [sys.executable, "-c", READER_SCRIPT, directory]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("name", EXPECTED_OUTCOMES)
def test_extreme_table_is_read_or_rejected_within_resource_caps(name, outcomes):
    assert EXPECTED_OUTCOMES[name] in outcomes[name]
    assert len(outcomes[name]) < 300


def test_parquet_row_limit_is_checked_before_reading(tmp_path):
    import pyarrow
    from pyarrow import parquet

    from intone.io.inputs import list_input_items

    parquet.write_table(
        pyarrow.table({"path": pyarrow.nulls(MAX_ROW_COUNT + 1)}), tmp_path / "t.parquet"
    )
    (failure,) = list_input_items([tmp_path / "t.parquet"], {})
    assert "2,000,000 rows" in failure.error
