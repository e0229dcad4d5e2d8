import inspect
import re
import shlex
import subprocess
import sys
from itertools import takewhile

import pytest
import typer

from intone.cli.main import app

COMMANDS = typer.main.get_command(app).commands
TYPE_OR_RANGE_NOTATION = re.compile(r"<(list|str|int|float|path)\b|\bx[<>]=|<=x\b")
SHELL_OPERATORS = {"|", ">", "<", "&&"}


def get_option_names(command):
    """Return the names of each option, such as ["--format", "-f"]."""
    return [param.opts for param in command.params if param.param_type_name == "option"]


def parse_example_arguments(help_text, command_name):
    """Return the arguments of each example that invokes `command_name`."""
    examples = help_text.partition("\nExamples:\n")[2].replace("\\\n", " ")
    argument_lists = []
    for line in examples.splitlines():
        _, invocation, remainder = line.partition(f"intone {command_name}")
        if invocation and not line.lstrip().startswith("#"):
            words = shlex.split(remainder, comments=True)
            argument_lists.append(list(takewhile(lambda word: word not in SHELL_OPERATORS, words)))
    return argument_lists


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_examples_that_parse(name, run_cli):
    argument_lists = parse_example_arguments(run_cli(name, "--help").out, name)
    assert argument_lists
    for arguments in argument_lists:
        COMMANDS[name].make_context(name, arguments)  # raises for an invalid command line


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_no_type_or_range_notation(name, run_cli):
    result = run_cli(name, "--help")
    assert result.status == 0
    assert not TYPE_OR_RANGE_NOTATION.search(result.out)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_parameters_have_description_and_metavar(name):
    for param in COMMANDS[name].params:
        assert param.help, param.name
        assert param.metavar or getattr(param, "is_flag", False), param.name


@pytest.mark.parametrize("name", COMMANDS)
def test_output_and_format_options_have_short_aliases(name):
    for option_names in get_option_names(COMMANDS[name]):
        if {"--out", "--output", "--report"} & set(option_names):
            assert "-o" in option_names
        if "--format" in option_names:
            assert "-f" in option_names


@pytest.mark.parametrize("name", COMMANDS)
def test_top_level_help_shows_untruncated_summary(name, run_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    summary = inspect.getdoc(COMMANDS[name].callback).splitlines()[0]
    assert re.search(rf"^  {name} +{re.escape(summary)}$", run_cli("--help").out, re.MULTILINE)


@pytest.mark.slow
def test_cli_startup_imports_no_heavy_library():
    script = "import sys, intone.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"fastapi", "onnxruntime", "torch", "uvicorn"} & set(modules)
