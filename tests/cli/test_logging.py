import logging

import pytest
import typer

import intone
from intone.cli.main import app


def test_log_handler_prefixes_levels_and_escapes_control_characters(run_cli, capfd):
    # A second invocation must not install a second handler.
    run_cli("--version")
    run_cli("--version")
    logger = logging.getLogger("intone.example")
    logger.debug("hidden")
    logger.info("progress")
    logger.warning("file %s", "a\x1b[2Jb")
    logger.error("failure")
    assert capfd.readouterr().err.splitlines() == [
        "progress",
        r"warning: file a\x1b[2Jb",
        "error: failure",
    ]


def test_every_command_has_verbose_and_quiet():
    for command in typer.main.get_command(app).commands.values():
        assert {"--verbose", "--quiet"} <= {name for param in command.params for name in param.opts}


def test_verbosity_selects_messages_but_not_results(speech_file, run_cli):
    table_path = speech_file.with_name("calls.csv")
    table_path.write_text(f"recording\n{speech_file}\nmissing.wav\n")
    command = ["predict", table_path, "-m", "fast"]
    verbose, quiet, default = (run_cli(*command, *flags) for flags in (["-v"], ["-q"], []))
    assert verbose.out == quiet.out == default.out
    assert f"debug: {speech_file}: scored" in verbose.err
    assert "debug:" not in default.err
    assert [line.split(":")[0] for line in quiet.err.splitlines()] == ["error"]
    assert len(default.err) > len(quiet.err)
    assert run_cli(*command, "-v", "-q").status == 2


def test_environment_sets_model_threads_and_device(speech_file, run_cli, monkeypatch):
    monkeypatch.setenv("INTONE_MODEL", "fast")
    monkeypatch.setenv("INTONE_THREADS", "3")
    run = run_cli("predict", speech_file, "-f", "jsonl", "-v")
    assert run.records[0]["model"]["name"] == "fast"
    assert "3 threads" in run.err
    recognizer = intone.load()
    assert (recognizer.model_info.name, recognizer.threads) == ("fast", 3)
    assert "no model 'other'" in run_cli("predict", speech_file, "-m", "other").err

    for name in ("INTONE_DEVICE", "INTONE_THREADS"):
        monkeypatch.setenv(name, "invalid")
        assert run_cli("predict", speech_file).status == 2
        with pytest.raises(intone.UsageError, match="invalid"):
            intone.load()
