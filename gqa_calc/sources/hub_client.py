"""The requests that huggingface_hub has no quick call for, and what is kept of their answers.

Each is tried once: its own listing and file system retry an unreachable hub for half a minute.
"""

import hashlib
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from gqa_calc.errors import InputError
from gqa_calc.sources.files import read_json
from gqa_calc.units import KIB

MAX_PAGES = 100  # of 1,000 files each
_LEAST_REQUEST_BYTES = 128 * KIB  # enough for most safetensors headers, and for any later GGUF split's
_KEPT_FORMAT = 1  # raise it when a reader's result changes

# People behind a slow mirror set these to years, which overflows the wait for a connection.
_LONGEST_WAIT_SECONDS = 24 * 3600
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_WAIT_SECONDS)


class NotTheHubError(Exception):
    """An answer that the hub would not give, such as a network's sign-in page."""


def list_files(repo: str, revision: str | None) -> dict[str, Any]:
    """Each file's size and hash, in the hub's order."""
    tree = f"{constants.ENDPOINT}/api/models/{repo}/tree/{quote(revision or 'main', safe='')}"
    url = f"{tree}?recursive=true"
    files: dict[str, Any] = {}
    for _ in range(MAX_PAGES):
        page = get_session().get(url, headers=build_hf_headers(), timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        hf_raise_for_status(page)
        try:
            entries = [entry for entry in page.json() if entry["type"] == "file"]
            files |= {str(entry["path"]): (int(entry["size"]), str(entry["oid"])) for entry in entries}
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise NotTheHubError from None
        if "next" not in page.links:
            return files
        url = str(page.url.copy_with(query=page.url.join(page.links["next"]["url"]).query))  # the same host
    raise InputError(f"{repo} lists over {MAX_PAGES} pages of files; download the one that you mean.")


class RangedFile(io.RawIOBase):
    """A file on the hub, of which only the parts that are read are fetched."""

    def __init__(self, repo: str, revision: str | None, name: str, size: int) -> None:
        self._url, self._size = hf_hub_url(repo, name, revision=revision), size
        self._position, self._start, self._fetched = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (
            offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        )
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._start < len(self._fetched):
            end = min(self._position + len(buffer) + _LEAST_REQUEST_BYTES, self._size)
            self._start, self._fetched = self._position, self._fetch(self._position, end)
        offset = self._position - self._start
        data = self._fetched[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, start: int, end: int) -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        timeout, data = constants.HF_HUB_DOWNLOAD_TIMEOUT, bytearray()
        with get_session().stream("GET", self._url, headers=headers, timeout=timeout) as answer:
            hf_raise_for_status(answer)
            if "html" in answer.headers.get("Content-Type", ""):
                raise NotTheHubError
            unwanted = 0 if answer.status_code == 206 else start  # a mirror may ignore the range
            for chunk in answer.iter_bytes():
                data += chunk
                if len(data) > unwanted + end - start:
                    break
        if len(data) < unwanted + end - start:
            raise NotTheHubError
        return bytes(data[unwanted : unwanted + end - start])


def snapshot(repo: str, revision: str | None) -> Path:
    """Where the hub's cache has a revision's downloads, as transformers, `hf` and llama.cpp leave them."""
    folder = Path(constants.HF_HUB_CACHE, "models--" + repo.replace("/", "--"))
    commit = revision or "main"
    with suppress(OSError):
        commit = (folder / "refs" / commit).read_text(encoding="ascii", errors="replace").strip()
    return folder / "snapshots" / commit


class Kept:
    """One JSON object among the hub's cached assets. A cache that cannot be used only costs time."""

    def __init__(self, repo: str, key: str) -> None:
        name = hashlib.sha256(f"{_KEPT_FORMAT} {key}".encode()).hexdigest()[:32]
        self._path = Path(constants.HF_ASSETS_CACHE, "gqa-calc", repo.replace("/", "--"), f"{name}.json")

    def load(self) -> dict[str, Any] | None:
        try:
            return read_json(self._path)
        except (OSError, InputError):
            return None

    def save(self, values: dict[str, Any]) -> None:
        draft = self._path.with_suffix(f".{os.urandom(6).hex()}")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(json.dumps(values), encoding="utf-8")
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)
