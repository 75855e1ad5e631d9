"""Hugging Face's download protocol on loopback, so that its real client and cache are tested."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

NAME = "owner/model"


class FakeHub(ThreadingHTTPServer):
    """It has one repository. `requests` lists the last part of every path that was asked for.

    Each name in `limited` gets status 429. As a `mirror`, it gives no reason for a 404.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.main, self.requests, self.gated = {}, None, [], False

        self.limited, self.mirror = [], False

    def push(self, folder):
        paths = filter(Path.is_file, folder.rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        self.main = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[self.main] = files
        return self.main


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlparse(self.path).path.removeprefix("/api/models")
        hub.requests.append(path.rpartition("/")[2])
        if not path.startswith(f"/{NAME}/"):
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if hub.requests[-1] in hub.limited:
            return self.reply(429, b"")
        if hub.gated:
            return self.reply(403, b"", {"X-Error-Code": "GatedRepo"})
        action, revision, *name = path.removeprefix(f"/{NAME}/").split("/", 2)
        commit = hub.main if revision == "main" else revision
        if (files := hub.commits.get(commit)) is None:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        oids = {file: hashlib.sha1(content).hexdigest() for file, content in files.items()}
        if action == "revision":
            siblings = [{"rfilename": file} for file in files]
            return self.reply(200, json.dumps({"id": NAME, "sha": commit, "siblings": siblings}))
        if action == "tree":
            tree = [
                {"type": "file", "path": f, "size": len(files[f]), "oid": oids[f]} for f in files
            ]
            return self.reply(200, json.dumps(tree))
        if name[0] not in files and hub.mirror:
            return self.reply(404, b"")
        if name[0] not in files:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.reply(200, files[name[0]], {"ETag": oids[name[0]], "X-Repo-Commit": commit})

    do_HEAD = do_GET

    def reply(self, status, body, headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
