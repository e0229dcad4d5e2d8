import io
import json

import pytest

from intone.cli.evaluate import parse_sweeps
from intone.errors import UsageError


@pytest.fixture
def table_on_stdin(speech_file, monkeypatch):
    monkeypatch.chdir(speech_file.parent)
    content = f"path,label\n{speech_file.name},neutral\n".encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_recipes_lists_names_and_descriptions(run_cli):
    recipes = json.loads(run_cli("recipes", "-f", "json").out)
    result = run_cli("recipes")
    assert result.status == 0
    assert {"default", "gmm", "aromi"} <= {recipe["name"] for recipe in recipes}
    for recipe, line in zip(recipes, result.out.splitlines(), strict=True):
        assert line.split(maxsplit=1) == [recipe["name"], recipe["description"]]


@pytest.mark.parametrize("command", ["inspect", pytest.param("evaluate", marks=pytest.mark.slow)])
def test_corpus_command_reads_table_from_stdin(command, table_on_stdin, run_cli):
    result = run_cli(command, "-", "-f", "json")
    assert result.status == 0, result.err
    assert json.loads(result.out)["clips"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "page_name"), [("inspect", "inspection.html"), ("evaluate", "report.html")]
)
def test_corpus_command_writes_report_with_short_option(
    command, page_name, table_on_stdin, tmp_path, run_cli
):
    result = run_cli(command, "-", "-o", tmp_path / "report")
    assert result.status == 0, result.err
    assert (tmp_path / "report" / page_name).is_file()


def test_parse_sweeps_keeps_bracketed_lists_whole():
    assert parse_sweeps(["encoder.blocks=[2,3], [4,5]", "pooling.heads = 4,8"]) == {
        "encoder.blocks": ["[2,3]", "[4,5]"],
        "pooling.heads": ["4", "8"],
    }


def test_parse_sweeps_rejects_missing_values():
    with pytest.raises(UsageError, match="--sweep takes KEY=A,B"):
        parse_sweeps(["pooling.heads"])
