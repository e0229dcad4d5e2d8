import json
import logging
import socket

from intone.server.settings import ServerSettings


def test_serve_requires_token_on_non_loopback_host(run_cli, monkeypatch):
    monkeypatch.delenv("INTONE_TOKEN", raising=False)
    assert "requires a token" in run_cli("serve", "--host", "0.0.0.0").err


def test_serve_reports_port_in_use(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert "cannot listen" in run_cli("serve", "--model=fast", "--port", port).err


def test_serve_defaults_match_server_settings(run_cli, monkeypatch):
    received_settings = []
    monkeypatch.delenv("INTONE_TOKEN", raising=False)
    monkeypatch.setattr(
        "intone.server.runner.run_server",
        lambda app, settings, listener: received_settings.append(settings),
    )
    assert run_cli("serve", "--model=fast", "--port=0").status == 0
    assert received_settings == [ServerSettings(allowed_hosts=[], allowed_origins=[])]


def test_serve_takes_options_from_environment_and_logs_json(run_cli, monkeypatch, tmp_path):
    received_settings = []

    def run_server(app, settings, listener):
        received_settings.append(settings)
        logging.getLogger("uvicorn.error").warning("two\nlines")

    monkeypatch.setattr("intone.server.runner.run_server", run_server)
    environment = {
        "MODEL": "fast",
        "PORT": "0",
        "MAX_QUEUE": "3",
        "MAX_STREAMS": "4",
        "ALLOW_HOST": "a.example, b.example",
        "SPEAKERS": str(tmp_path),
        "LOG_FORMAT": "json",
    }
    for name, value in environment.items():
        monkeypatch.setenv(f"INTONE_{name}", value)
    entries = [json.loads(line) for line in run_cli("serve", "--max-streams=5").err.splitlines()]
    assert entries[0]["model"] == "fast"
    assert (entries[-1]["level"], entries[-1]["message"]) == ("warning", "two\nlines")
    assert received_settings == [
        ServerSettings(
            allowed_hosts=["a.example", "b.example"],
            allowed_origins=[],
            max_queue=3,
            max_streams=5,
            profile_directory=tmp_path,
        )
    ]
