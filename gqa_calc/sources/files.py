"""Users' JSON and YAML files: read within limits, checked, and refused with the file and the key."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from gqa_calc.errors import InputError, quoted
from gqa_calc.units import KIB, MIB, format_bytes

MAX_JSON_BYTES = 32 * MIB
MAX_YAML_BYTES = 256 * KIB
MAX_YAML_DEPTH = 8
MAX_YAML_ALIASES = 256


class HubError(InputError):
    """The hub did not give what was asked of it."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ~ expanded. Path's own method raises for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except HubError:
        raise  # it names its repository
    except InputError as error:
        error.args = (f"{source}: {error}",)  # the same error, so that callers can tell its kind
        raise
    except OSError as error:
        raise InputError(
            f"{source}: {error.strerror or error}; check the path and its permissions."
        ) from None


def read_bytes(file: Path | BinaryIO, limit: int) -> bytes:
    with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(
            f"the file is over the limit of {format_bytes(limit)}; is it the one that you meant?"
        )
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise InputError(f"the key {quoted(key)} is given twice, with different values; keep one.")
        found[key] = value
    return found


def parse_json(data: bytes) -> dict[str, Any]:
    try:
        values = json.loads(data, object_pairs_hook=_unique)
    except RecursionError:
        raise InputError("the JSON is nested too deeply; is it the file that you meant?") from None
    except InputError:
        raise
    except ValueError as error:
        if data.lstrip().startswith(b"<"):
            raise InputError("this is a web page and not JSON; download the raw file.") from None
        raise InputError(f"this is not valid JSON ({error}); mend it, or download it again.") from None
    if not isinstance(values, dict):
        raise InputError("the JSON must be one object, such as a model's config.json.")
    return values


def read_json(file: Path | BinaryIO) -> dict[str, Any]:
    return parse_json(read_bytes(file, MAX_JSON_BYTES))


class _TextLoader(yaml.CBaseLoader):
    """Every value stays text, so `010` is never octal nor `no` false. Empty and null values are left out."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key.value, str):
                raise InputError(f"line {key.start_mark.line + 1} has a key that is not a word.")
            if key.value in seen:
                raise InputError(
                    f"the key {quoted(key.value)} is repeated on line {key.start_mark.line + 1}; keep one."
                )
            seen.add(key.value)
        given = [
            (key, value) for key, value in node.value if value.value not in ("", "~", "null") or value.style
        ]
        return {key.value: self.construct_object(value, deep=True) for key, value in given}


def read_yaml(file: Path | BinaryIO) -> dict[str, Any]:
    data, depth, aliases = read_bytes(file, MAX_YAML_BYTES), 0, 0
    try:
        for event in yaml.parse(data, _TextLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_YAML_DEPTH or aliases > MAX_YAML_ALIASES:
                limits = f"{MAX_YAML_DEPTH} levels of nesting and {MAX_YAML_ALIASES} aliases"
                raise InputError(f"the YAML is past the limits of {limits}; write it out flat.")
        values = yaml.load(data, _TextLoader)
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"byte {error.position} is not text ({error.reason}); save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"this is not valid YAML: {error.problem}{line}. Check indents, quotes and no-break spaces."
        ) from None
    if not isinstance(values, dict):
        raise InputError("expected lines of `key: value`; `gqa-calc show` prints an example.")
    return values
