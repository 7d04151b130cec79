"""A stand-in for the Hugging Face hub on loopback.

As the real one does, it lists a repository in pages, answers a missing thing with an X-Error-Code, and
redirects a large file to another origin, which serves byte ranges.

    with HubMock({"owner/repo": {"m-Q4_K_M.gguf": Blob(header, size)}}, latency=0.05) as hub:
        subprocess.run(["gqa-calc", "owner/repo"], env=os.environ | hub.env)
"""

import hashlib
import json
import re
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = b"<!DOCTYPE html><html><body>Sign in to this network</body></html>"


class Blob:
    """A file of `size` bytes: `head`, and then zeros that take no memory."""

    def __init__(self, head, size=None):
        self.head, self.size = head, len(head) if size is None else size

    @cached_property
    def oid(self):
        return hashlib.sha1(self.head[:65536] + self.head[-65536:] + str(self.size).encode()).hexdigest()

    def read(self, start, end):
        return self.head[start:end].ljust(end - start, b"\0")


class HubMock:
    """`repos` maps `owner/name`, or `owner/name@revision`, to its files; or to an error code for them all."""

    def __init__(self, repos, *, latency=0.0, page_size=1000):
        self.repos, self.latency, self.page_size = repos, latency, page_size
        self.serves_ranges = True
        self.pages_for = None  # a pattern of the paths that get a sign-in page
        self.listing_body = None  # bytes to give in place of every listing
        self.requests, self.bytes_sent, self.tokens_at_cdn = [], 0, 0

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory()
        self._servers = [_Server(("127.0.0.1", 0), _Handler) for _ in ("hub", "cdn")]
        self.url, self.cdn = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        for server in self._servers:
            server.hub = self
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._home.cleanup()

    def stop(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def env(self):
        """For a new process, with caches and an Ollama store of its own."""
        home = Path(self._home.name)
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_ASSETS_CACHE": str(home / "assets"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "hf_mock",
            "NO_PROXY": "127.0.0.1",
            "OLLAMA_MODELS": str(home / "ollama"),
        }

    def use(self, monkeypatch):
        """For this process, in which huggingface_hub has read its variables already."""
        from huggingface_hub import constants

        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        for name in ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE"):
            monkeypatch.setattr(constants, name, self.env[name])
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, self.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        return self

    def files(self, repo, revision):
        """A repository's files, or the hub's code for what is wrong."""
        if repo not in self.repos:
            return "RepoNotFound"
        files = self.repos.get(repo if revision == "main" else f"{repo}@{revision}", "RevisionNotFound")
        if isinstance(files, str):
            return files
        return {name: file if isinstance(file, Blob) else Blob(file) for name, file in sorted(files.items())}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append(self.path)
        time.sleep(hub.latency)
        if hub.pages_for and re.search(hub.pages_for, url.path):
            return self.answer(200, PAGE, {"Content-Type": "text/html"})
        asked = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(tree|resolve|cdn)/([^/]+)/?(.*)", url.path)
        if not asked:
            return self.answer(404)
        repo, action, revision, name = map(unquote, asked.groups())
        files = hub.files(repo, revision)
        if isinstance(files, str) or (action != "tree" and name not in files):
            code = files if isinstance(files, str) else "EntryNotFound"
            return self.answer(403 if code == "GatedRepo" else 404, headers={"X-Error-Code": code})
        if action == "tree":
            return self.listing(files, url)
        if action == "resolve" and name.endswith((".gguf", ".safetensors")):
            place = f"{hub.cdn}/{repo}/cdn/{quote(revision, safe='')}/{quote(name)}"
            return self.answer(302, headers={"Location": place})
        if action == "cdn" and "Authorization" in self.headers:
            hub.tokens_at_cdn += 1
        return self.file(files[name], commit=hashlib.sha1(revision.encode()).hexdigest())

    do_HEAD = do_GET

    def listing(self, files, url):
        hub, query = self.server.hub, parse_qs(url.query)
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": name} for name in folders]
        for name, blob in files.items():
            if "recursive" in query or "/" not in name:
                entries.append({"type": "file", "oid": blob.oid, "size": blob.size, "path": name})
        start = int(query.get("cursor", [0])[0])
        end, headers = start + hub.page_size, {"Content-Type": "application/json"}
        if end < len(entries):
            headers["Link"] = f'<{hub.url}{url.path}?recursive=true&cursor={end}>; rel="next"'
        self.answer(200, hub.listing_body or json.dumps(entries[start:end]).encode(), headers)

    def file(self, blob, commit):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{blob.oid}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked or not self.server.hub.serves_ranges:
            return self.answer(200, blob.read(0, blob.size), headers)
        start, end = int(asked[1]), min(int(asked[2]) + 1, blob.size)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{blob.size}"
        return self.answer(206, blob.read(start, end), headers)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.server.hub.bytes_sent += len(body)
            with suppress(ConnectionError):
                self.wfile.write(body)

    def log_message(self, *args):
        pass
