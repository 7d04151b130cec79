"""A GGUF file's header, read within bounds: no claimed length is trusted, and vocabularies are skipped."""

import os
import struct
from math import prod
from typing import Any, BinaryIO

from gqa_calc.errors import InputError
from gqa_calc.model import MAX_LAYERS
from gqa_calc.sources.ggml import TENSOR_TYPES
from gqa_calc.units import KIB, MIB, format_bytes

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 256 * MIB
MAX_KEYS = 10_000
MAX_TENSORS = 100_000
MAX_STRINGS = 4_000_000  # in all arrays; the largest vocabularies and their merges have under a million
_MAX_TEXT = 4096  # longer values, such as chat templates, are cut
_READ_AHEAD = 64 * KIB
_TOKEN_BYTES = 20  # a string of a vocabulary with its length, on the generous side

_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_TYPE_NAMES = {kind.number: name for name, kind in TENSOR_TYPES.items()}


def _corrupt(reason: str) -> InputError:
    return InputError(f"this GGUF file is cut short or corrupt ({reason}); download it again.")


class _Cursor:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.size = stream, stream.seek(0, os.SEEK_END)
        self.data, self.position, self.strings_left = bytearray(), stream.seek(0), MAX_STRINGS

    def load(self, end: int, ahead: int = _READ_AHEAD) -> None:
        """Have the bytes up to `end`. Each read may be a request, so it takes those likely to follow."""
        if end <= len(self.data):
            return
        if MAX_HEADER_BYTES < end <= self.size:
            raise _corrupt(f"the header is over the limit of {format_bytes(MAX_HEADER_BYTES)}")
        if end <= self.size:
            self.data += self.stream.read(end + max(ahead, end // 8) - len(self.data))
        if end > len(self.data):
            raise _corrupt("the header runs past its end")

    def skip(self, size: int) -> int:
        """Move on, and return where the skipped bytes start."""
        start, self.position = self.position, self.position + size
        self.load(self.position)
        return start

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{count}{code}", self.data, self.skip(count * struct.calcsize(code)))

    def count(self, what: str, limit: int, code: str = "Q") -> int:
        number: int = self.numbers(code)[0]
        if number > limit:
            raise _corrupt(f"it claims {number:,} {what}")
        return number

    def text(self) -> str:
        size = self.count("bytes of text", self.size)
        start = self.skip(size)
        return self.data[start : start + min(size, _MAX_TEXT)].decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.text()
        if kind in _SCALARS:
            return self.numbers(_SCALARS[kind])[0]
        if kind != _ARRAY:
            raise _corrupt(f"it has a value of type {kind}")
        (element,) = self.numbers("I")
        if element == _STRING:
            return self.skip_strings(self.count("strings", self.strings_left))
        if element not in _SCALARS:
            raise _corrupt(f"it has an array of type {element}")
        length = self.count("array entries", self.size)
        if length <= MAX_LAYERS and self.strings_left >= length:
            self.strings_left -= length
            return list(self.numbers(_SCALARS[element], length))
        self.skip(length * struct.calcsize(_SCALARS[element]))
        return {"length": length}

    def skip_strings(self, count: int) -> dict[str, int]:
        self.strings_left -= count
        data, position, length_at = self.data, self.position, struct.Struct("<Q").unpack_from
        for left in range(count, 0, -1):
            try:
                position += 8 + length_at(data, position)[0]
            except (struct.error, OverflowError):
                self.load(position + 8, ahead=left * _TOKEN_BYTES + _READ_AHEAD)
                position += 8 + length_at(data, position)[0]
        self.skip(position - self.position)
        return {"length": count}


def read_header(stream: BinaryIO) -> dict[str, Any]:
    """`keys`, with a long array as its `length`, and `tensors`, each a name, a count of values and a type.

    A type that is newer than this reader is None.
    """
    cursor = _Cursor(stream)
    if cursor.size < 24:
        raise _corrupt("it is shorter than any header")
    if (magic := cursor.numbers("s", 4)[0]) != MAGIC:
        raise _corrupt("it is a Git LFS pointer" if magic == b"vers" else "it does not start with GGUF")
    if (version := cursor.numbers("I")[0]) not in (2, 3):
        raise InputError(f"GGUF version {version} is not read; use a little-endian file of version 2 or 3.")
    tensor_count, key_count = cursor.count("tensors", MAX_TENSORS), cursor.count("keys", MAX_KEYS)
    keys = {cursor.text(): cursor.value(cursor.numbers("I")[0]) for _ in range(key_count)}
    tensors, data_bytes = [], 0
    for _ in range(tensor_count):
        name, values = cursor.text(), prod(cursor.numbers("Q", cursor.count("dimensions", 4, "I")))
        kind, offset = _TYPE_NAMES.get(cursor.numbers("I")[0]), cursor.numbers("Q")[0]
        tensors.append((name, values, kind))
        if kind:
            data_bytes = max(data_bytes, offset + TENSOR_TYPES[kind].size_bytes(values))
    present = cursor.size - cursor.position
    if 32 <= present < data_bytes or data_bytes >= 2**50:  # a header saved alone, with its padding, is fine
        raise _corrupt(f"its tensors take {data_bytes:,} bytes, and {present:,} are there")
    return {"keys": keys, "tensors": tensors}
