import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import intone

PUBLIC_FUNCTIONS = ["adapt", "compare", "evaluate", "inspect", "load", "review", "train"]
HEAVY_MODULES = {"numpy", "av", "onnxruntime"}
EXTRA_MODULES = {"torch", "scipy", "pydantic", "jinja2", "matplotlib", "pandas"}

# mypy must report exactly the lines that have an "error:" comment, with that error code.
TYPED_PROGRAM = """
from pathlib import Path
from typing import assert_type

import intone

assert_type(intone.evaluate("a.csv").ua, float | None)
assert_type(intone.evaluate("a.csv", "fast", labels=["joy"]), intone.Evaluation)
assert_type(intone.evaluate("a.csv", Path("model")), intone.Evaluation)
assert_type(intone.evaluate("a.csv", intone.load()), intone.Evaluation)
assert_type(intone.evaluate("a.csv", ["fast", intone.load()]), intone.Comparison)
assert_type(intone.train("a.csv", "out", where={"take": "1"}), intone.Evaluation)
assert_type(intone.adapt("a.csv", "out").after, intone.Evaluation)
assert_type(intone.inspect("a.csv").hours, float)
assert_type(intone.review("calls", "out", num_speakers=2), list[intone.Review])
comparison = intone.compare("a.csv", "out", recipes=["gmm", "default"])
assert_type(comparison.differences["default"]["ua"]["difference"], float)

intone.evaluate("a.csv", lables=["joy"])  # error: call-overload
intone.train("a.csv", "out", lables=["joy"])  # error: call-arg
intone.adapt("a.csv", "out", lables=["joy"])  # error: call-arg
intone.inspect("a.csv", lables=["joy"])  # error: call-arg
intone.compare("a.csv", "out", recipes="gmm", lables=["joy"])  # error: call-arg
intone.review("calls", "out", num_speaker=2)  # error: call-arg
intone.evalute("a.csv")  # error: attr-defined
"""


def list_imported_modules(program):
    script = f"import sys\n{program}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_dir_lists_whole_api():
    result_types = {"Span", "Segment", "Episode", "Evaluation", "Comparison", "Inspection"}
    assert set(dir(intone)) == {*intone.__all__, "__version__"}
    assert {*PUBLIC_FUNCTIONS, *result_types} <= set(dir(intone))


@pytest.mark.parametrize("name", intone.__all__)
def test_export_resolves_to_documented_object(name):
    exported = getattr(intone, name)
    assert exported.__name__ == name
    assert exported.__doc__


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="evalute"):
        _ = intone.evalute


def test_import_and_dir_load_no_heavy_module():
    assert not list_imported_modules("import intone; dir(intone)") & HEAVY_MODULES


@pytest.mark.slow
def test_exports_load_no_optional_dependency():
    modules = list_imported_modules("from intone import *")
    assert modules >= {"numpy"}
    assert not modules & EXTRA_MODULES


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_docstring_documents_arguments_return_value_and_exceptions(name):
    function = getattr(intone, name)
    docstring = inspect.getdoc(function)
    arguments_section = docstring.partition("Args:")[2].partition("Returns:")[0]
    documented_names = re.findall(r"^    \**(\w+):", arguments_section, re.MULTILINE)
    assert documented_names == list(inspect.signature(function).parameters)
    assert "Returns:" in docstring
    assert "Raises:" in docstring


def test_inspect_returns_typed_statistics(toy_table):
    inspection = intone.inspect(toy_table, labels=["slow", "fast"])
    assert isinstance(inspection, intone.Inspection)
    assert inspection.clips == 36
    assert inspection.classes["slow"]["clips"] == 18
    assert inspection.speakers["00"] == 6
    assert not inspection.has_unreadable_clips
    assert len(repr(inspection)) < 100


def test_inspect_reports_unreadable_clip_and_escapes_html(speech_file, tmp_path):
    (tmp_path / "corrupt.wav").write_text("not audio")
    table = tmp_path / "labels.csv"
    table.write_text(f"path,label\n{speech_file.name},<i>calm</i>\ncorrupt.wav,calm\n")
    inspection = intone.inspect(table)
    assert inspection.has_unreadable_clips
    assert "<td>&lt;i&gt;calm&lt;/i&gt;</td>" in inspection._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"recipes": []}, "recipes must contain at least one"),
        ({"recipes": 3}, "recipes must be a list"),
        ({"recipes": ["gmm", 3]}, "recipes must be a path, not 3"),
        ({"seeds": 0}, "seeds must be at least 1, not 0"),
        ({"seeds": "2"}, "seeds must be an integer"),
        ({"sweeps": ["pooling.heads=4,8"]}, "sweeps must be a dictionary"),
        ({"sweeps": {"pooling.heads": "4,8"}}, "non-empty lists"),
        ({"sweeps": {"pooling.heads": []}}, "non-empty lists"),
        ({"baseline": "aromi"}, "baseline must be one of gmm, not 'aromi'"),
        ({"lables": ["joy"]}, "unknown option 'lables'"),
    ],
)
def test_compare_rejects_invalid_argument(arguments, expected_message, tmp_path):
    with pytest.raises(intone.UsageError, match=expected_message):
        intone.compare(tmp_path / "labels.csv", tmp_path / "out", **{"recipes": "gmm", **arguments})
    assert not (tmp_path / "out").exists()


def test_evaluate_rejects_empty_model_list(toy_table):
    with pytest.raises(intone.UsageError, match="at least one model"):
        intone.evaluate(toy_table, [])


@pytest.mark.slow
def test_type_checker_infers_results_and_rejects_misspelled_names(tmp_path):
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    # Analyzing the third-party libraries would take a minute, and the API's types do not need it.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\nignore_missing_imports = True\nno_site_packages = True\n"
    )
    environment = os.environ | {"MYPYPATH": str(Path(intone.__file__).parents[1])}
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    reported_errors = re.findall(
        r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", process.stdout, re.M
    )
    expected_errors = [
        (str(number), line.partition("# error: ")[2])
        for number, line in enumerate(TYPED_PROGRAM.splitlines(), start=1)
        if "# error: " in line
    ]
    assert set(reported_errors) == set(expected_errors), process.stdout + process.stderr
