"""Checked access to a config's values, with its model type's spellings and defaults."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

from gqa_calc.errors import InputError, quoted
from gqa_calc.model import layer_count
from gqa_calc.units import parse_count


class NotUnderstood(InputError):
    """A layout that has not been checked. The reader adds the ways on that the config leaves open."""


class NoSizes(InputError):
    """A config that does not state its model's size, such as the stub in a GGUF repository."""


@cache
def defaults() -> dict[str, dict[str, Any]]:
    """For each model type, what its config class declares in transformers. `make defaults` writes it."""
    table: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
    return table


class Config:
    """A file's values over its type's defaults. It remembers what was asked, and which defaults answered."""

    def __init__(self, given: Mapping[str, Any], declared: Mapping[str, Any] | None = None) -> None:
        self.given, self.declared = given, declared or {}
        self.asked: set[str] = set()
        self.defaulted: dict[str, Any] = {}
        self._spellings: dict[str, list[str]] = {}
        for alias, key in self.declared.get("aliases", {}).items():
            names = self._spellings.setdefault(key, [key])
            names.insert(0, alias)  # where a file has both, transformers takes the alias
            self._spellings[alias] = names

    def declares(self, key: str) -> bool:
        """Whether this type's code reads the key at all."""
        return any(name in self.declared for name in self._spellings.get(key, [key]))

    def get(self, key: str, default: Any = None) -> Any:
        names = self._spellings.get(key, [key])
        self.asked.update(names)
        value = next(
            (keys[name] for keys in (self.given, self.declared) for name in names if name in keys), None
        )
        if value is not None and not any(name in self.given for name in names):
            self.defaulted[names[-1]] = value
        return default if value is None else value

    def optional(self, *keys: str) -> int | None:
        """The first of these counts that is set; null and 0 are not."""
        return next((count for key in keys if (count := as_count(key, self.get(key, 0)))), None)

    def count(self, *keys: str) -> int:
        if count := self.optional(*keys):
            return count
        raise InputError(f"{keys[0]} is missing or 0; add it, or use the model's own config.")

    def share(self, key: str, default: float, most: int = 64) -> float:
        value = self.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
            raise InputError(f"{key} is {quoted(value)}; it must be a small number, such as {default}.")
        return value

    def flag(self, key: str) -> bool:
        value = self.get(key, False)
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{key} is {quoted(value)}; it must be true or false.")
        return str(value).lower() in ("true", "1")

    def entries(self, key: str) -> list[Any]:
        value = self.get(key, [])
        if not isinstance(value, list):
            raise InputError(f"{key} is {quoted(value)}; it must be a list.")
        return value

    def counts(self, key: str) -> list[int]:
        return [as_count(key, value) for value in self.entries(key)]

    def of_layer(self, index: int, *keys: str) -> int | None:
        """The first of these that is set, where each is one count or a list with a count for each layer."""
        for key in keys:
            count = (
                at(self.counts(key), index, key) if isinstance(self.get(key), list) else self.optional(key)
            )
            if count:
                return count
        return None

    def section(self, key: str) -> "Config":
        declared = self.declared.get(key)
        return Config(as_mapping(key, self.get(key, {})), declared if isinstance(declared, dict) else None)

    def override(self, values: Mapping[str, Any]) -> Self:
        """This config with some values changed, as one layer or one family sees it."""
        if not values:
            return self
        respelled = {name: value for key, value in values.items() for name in self._spellings.get(key, [key])}
        changed = type(self)({**self.given, **respelled}, self.declared)
        changed.asked, changed.defaulted = self.asked, self.defaulted
        return changed

    def declaring(self, **values: Any) -> Self:
        """This config with standard keys that its type works out in its own way."""
        changed = type(self)({**self.given, **values}, {**self.declared, **values})
        changed.asked, changed.defaulted = self.asked, self.defaulted
        return changed

    @property
    def layers(self) -> int:
        return layer_count(self.count("num_hidden_layers"))

    @property
    def heads(self) -> int:
        return self.count("num_attention_heads")

    @property
    def width(self) -> int:
        return self.count("hidden_size")


def at(values: list[int], index: int, key: str) -> int:
    if index >= len(values):
        raise InputError(f"{key} has {len(values)} entries; it needs one for each layer.")
    return values[index]


def as_count(key: str, value: Any) -> int:
    try:
        return parse_count(value if type(value) is int else str(value), least=0)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def as_mapping(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{key} is {quoted(value)}; it must be a JSON object.")
    return value
