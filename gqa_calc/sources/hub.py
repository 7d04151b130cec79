"""A repository on Hugging Face, with huggingface_hub's endpoint, login, cache and offline mode."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import quote, unquote

from gqa_calc.errors import InputError
from gqa_calc.sources import gguf_files
from gqa_calc.sources.files import HubError, reading
from gqa_calc.sources.location import Folder, Location, Reader

SITE = "https://huggingface.co/"
_CONNECTIONS = 16
_ID = r"(?P<id>[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*)"
_PINNED_AND_TAG = r"(?:@(?P<pinned>[\w./-]+))?(?::(?P<tag>[\w.-]+))?"
_NAME = _ID + _PINNED_AND_TAG
_URL = (
    rf"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/{_ID}(?:{_PINNED_AND_TAG}"
    r"|/(?:tree|blob|resolve|raw|commit)/(?P<revision>refs/pr/\d+|[^/?#]+)(?:/(?P<file>[^?#]*))?)/?"
    r"(?:\?show_file_info=(?P<shown>[^&#]+\.gguf))?(?:[?&#].*)?"
)


class UnreachableError(HubError):
    """No answer came from the hub itself, so what was kept from an earlier visit may stand in."""


class NoSuchFileError(HubError):
    """The repository is there, and the file is not."""


@dataclass(frozen=True)
class Repo(Location):
    id: str
    revision: str | None = None
    file: str | None = None  # a GGUF file that a link named
    tag: str | None = None  # the QUANT of owner/repo:QUANT

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read `owner/name[@revision][:QUANT]` or a page's URL; None for anything else."""
        if url := re.fullmatch(_URL, text):
            file = unquote(url["file"] or url["shown"] or "")
            revision = url["pinned"] or (url["revision"] and unquote(url["revision"]))
            if file and gguf_files.label(file) == file.rstrip("/"):  # a folder of one quantisation's splits
                return cls(url["id"], revision, None, file.rstrip("/"))
            if file not in ("", "config.json") and not file.endswith(".gguf"):
                raise InputError(
                    f"{text} points at a file or folder; give the model's own page, or a GGUF file's."
                )
            return cls(url["id"], revision, file or None, url["tag"])
        plain = re.fullmatch(_NAME, text)
        if not plain or plain["id"].lower().endswith((".json", ".yaml", ".yml", ".gguf", ".safetensors")):
            return None
        return cls(plain["id"], plain["pinned"], None, plain["tag"])

    @property
    def url(self) -> str:
        return SITE + self.id + (f"/tree/{self.revision}" if self.revision else "")

    @property
    def is_pinned(self) -> bool:
        return self.revision not in (None, "main")

    @cached_property
    def files(self) -> Mapping[str, int]:
        return {name: size for name, (size, _) in self._listing.items()}

    @property
    def brings_projector(self) -> bool:
        return not self.is_pinned

    def open(self, name: str) -> BinaryIO:
        from gqa_calc.sources.hub_client import RangedFile, snapshot

        if name not in self._listing:
            raise NoSuchFileError(f"{self.id} has no file {name}; check the name, and that it is all there.")
        size, oid = self._listing[name]
        if oid is None:
            return Folder(snapshot(self.id, self.revision)).open(name)
        return io.BufferedReader(RangedFile(self.id, self.revision, name, size))

    def source(self, name: str) -> str:
        """The short form where llama.cpp would pick this file by it, or else the file's page."""
        tag = gguf_files.label(name)
        if tag and not self.is_pinned and gguf_files.pick(self.files, tag) == name:
            return f"{self.id}:{tag}"
        return self.page(name)

    def page(self, name: str) -> str:
        return f"{SITE}{self.id}/blob/{quote(self.revision or 'main', safe='')}/{quote(name)}"

    def read(self, name: str, reader: Reader) -> dict[str, Any]:
        """What is read from a file is kept under the file's hash."""
        from gqa_calc.sources.hub_client import Kept

        size, oid = self._listing.get(name, (0, None))
        kept = Kept(self.id, f"{name} {size} {oid}")
        if (values := kept.load()) is None:
            with reading(self.source(name)), self.explained(), self.open(name) as stream:
                values = reader(stream)
            if oid:
                kept.save(values)
        return values

    def read_each(self, names: Iterable[str], reader: Reader) -> list[dict[str, Any]]:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(lambda name: self.read(name, reader), names))

    def config(self, name: str = "config.json") -> Path:
        """A small JSON file, through the cache that transformers shares."""
        import huggingface_hub as hub

        from gqa_calc.sources.hub_client import NotTheHubError

        with self.explained(name):
            if not hub.try_to_load_from_cache(self.id, name, revision=self.revision):
                # One try, so that an unreachable hub fails now and not after half a minute of retries.
                url = hub.hf_hub_url(self.id, name, revision=self.revision)
                timeout = hub.constants.HF_HUB_ETAG_TIMEOUT  # the default misses hub_client's bound
                if not hub.get_hf_file_metadata(url, timeout=timeout).commit_hash:
                    raise NotTheHubError
            path = Path(hub.hf_hub_download(self.id, name, revision=self.revision))
            with path.open("rb") as file:
                is_page = file.read(64).lstrip().startswith(b"<")
            if is_page:  # or the cache would answer with it from now on
                path.resolve().unlink()
                path.unlink(missing_ok=True)
                raise NotTheHubError
            return path

    @cached_property
    def kept_listing(self) -> dict[str, Any]:
        """The last one that the hub gave."""
        from gqa_calc.sources.hub_client import Kept

        return Kept(self.id, self.revision or "main").load() or {}

    @property
    def _listing(self) -> dict[str, Any]:
        """Each file's size and hash: the hub's, the last that it gave, or those of a download (no hash)."""
        if isinstance(self._listing_or_error, UnreachableError):
            raise self._listing_or_error
        return self._listing_or_error

    @cached_property
    def _listing_or_error(self) -> dict[str, Any] | UnreachableError:
        """The error is held too, so that a silent hub is waited for once."""
        from gqa_calc.sources.hub_client import Kept, list_files, snapshot

        try:
            with self.explained():
                listing = list_files(self.id, self.revision)
        except UnreachableError as error:
            folder = snapshot(self.id, self.revision)
            downloaded = (
                {name: (size, None) for name, size in Folder(folder).files.items()} if folder.is_dir() else {}
            )
            has_weights = any(name.endswith((".gguf", ".safetensors")) for name in downloaded)
            return self.kept_listing | downloaded if self.kept_listing or has_weights else error
        Kept(self.id, self.revision or "main").save(listing)
        return listing

    @contextmanager
    def explained(self, file: str = "such file") -> Iterator[None]:
        """Give each way in which the hub can fail its own message."""
        from huggingface_hub import constants, errors
        from huggingface_hub.utils import httpx

        from gqa_calc.sources.hub_client import NotTheHubError

        kind: type[HubError] = HubError
        try:
            yield
        except errors.GatedRepoError:
            problem = f"is gated. Accept its terms at {SITE}{self.id}, then run `hf auth login`."
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            problem = "is not a path, or a model on the hub. Check the name; if private, run `hf auth login`."
        except errors.RevisionNotFoundError:
            problem = f"has no revision {self.revision}. Give a branch, tag or commit that it has."
        except errors.RemoteEntryNotFoundError:
            kind, problem = NoSuchFileError, f"has no {file}. Give the model's own repository."
        except NotTheHubError:
            kind = UnreachableError
            problem = (
                "was not read: a web page or another file came in place of the hub's answer."
                " Check the network's sign-in, the proxy and HF_ENDPOINT."
            )
        except (errors.LocalEntryNotFoundError, httpx.HTTPError, errors.OfflineModeIsEnabled) as error:
            status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
            cause = f"the hub answered {status}" if status else "the hub cannot be reached"
            cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else cause
            kind = UnreachableError
            problem = (
                f"is not a path or in the local cache, and {cause}."
                " Check the name and your access, or give a local file."
            )
        else:
            return
        raise kind(f"{self.id} {problem}")
