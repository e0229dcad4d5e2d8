"""A mock of the Hugging Face hub on loopback, which serves local directories as repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

ROUTE_PATTERN = re.compile(
    r"(?:/api/models)?/(?P<repository>[^/]+/[^/]+)"
    r"(?:/(?P<action>revision|tree|resolve)/(?P<revision>[^/]+)(?:/(?P<file_name>.+))?)?"
)


class MockHub(ThreadingHTTPServer):
    """Set `forced_status` to fail every request, or add a repository to `gated_repositories`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.snapshots = {}
        self.gated_repositories = set()
        self.forced_status = None
        self.requested_paths = []

    def publish(self, repository, directory, revision="main"):
        """Point `revision` at a new commit with the files in `directory`; return its hash."""
        files = {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.snapshots.setdefault(repository, {}).update(
            dict.fromkeys([revision, commit], (commit, files))
        )
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        route = ROUTE_PATTERN.fullmatch(unquote(urlsplit(self.path).path))
        if self.server.forced_status or not route:
            return self.respond(self.server.forced_status or 404)
        revisions = self.server.snapshots.get(route["repository"])
        if revisions is None:
            return self.respond(401, headers={"X-Error-Code": "RepoNotFound"})
        if (route["revision"] or "main") not in revisions:
            return self.respond(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = revisions[route["revision"] or "main"]
        object_ids = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if route["action"] == "tree":
            entries = [
                {"type": "file", "path": name, "size": len(files[name]), "oid": object_id}
                for name, object_id in object_ids.items()
            ]
            return self.respond(200, json.dumps(entries).encode())
        if route["action"] != "resolve":
            summary = {"id": route["repository"], "sha": commit}
            return self.respond(200, json.dumps(summary).encode())
        if route["repository"] in self.server.gated_repositories:
            return self.respond(401, headers={"X-Error-Code": "GatedRepo"})
        headers = {"X-Repo-Commit": commit, "ETag": object_ids[route["file_name"]]}
        return self.respond(200, files[route["file_name"]], headers)

    do_HEAD = do_GET

    def respond(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format, *arguments):
        pass


@contextmanager
def serve_mock_hub(cache_directory):
    """Direct this process's hub client to a new MockHub and an empty cache, with no token."""
    from huggingface_hub import constants

    hub = MockHub()
    threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
    endpoint = f"http://127.0.0.1:{hub.server_port}"
    settings = {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(cache_directory),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setattr(constants, name, value)
        yield hub
    hub.stop()
