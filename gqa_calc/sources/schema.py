"""What the YAML formats share: pydantic's checks, with its complaints turned into ours."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.layers import MAX_HEADS
from gqa_calc.units import parse_count, parse_size


def parsed_by(parse: Callable[[str], int]) -> BeforeValidator:
    def check(value: object) -> int:
        if not isinstance(value, str):
            raise InputError("expected one value, not a list or a mapping.")
        return parse(value)

    return BeforeValidator(check)


def heads_or_layers(text: str) -> int:
    """A count that is never in the thousands, so that `64,128` is a list and not 64,128."""
    if "," in text and parse_count(text, least=0) > MAX_HEADS:
        raise InputError(f"{quoted(text)} is a list, and this key takes one number.")
    return parse_count(text)


Count = Annotated[int, parsed_by(parse_count)]
SmallCount = Annotated[int, parsed_by(heads_or_layers)]
CountOrZero = Annotated[int, parsed_by(lambda text: parse_count(text, least=0))]
Size = Annotated[int, parsed_by(parse_size)]


def complaint(error: ValidationError, keys: Iterable[str]) -> InputError:
    """The first fault, with its key. An unknown key comes first, as it may be why another is missing."""
    fault = min(error.errors(include_input=False), key=lambda each: "extra" not in each["type"])
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        hint = did_you_mean(key, keys) or f" The keys are {', '.join(keys)}."
        return InputError(f"{quoted(key)} is not a key of this format.{hint}")
    if fault["type"] == "missing":
        return InputError(f"the key {key} is missing; add it.")
    reason = str(fault.get("ctx", {}).get("error") or f"{fault['msg']}.")
    return InputError(f"{key}: {reason}" if key else reason)


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format: Literal["1"] = "1"

    @classmethod
    def check(cls, values: dict[str, Any]) -> Self:
        if values.get("format", "1") != "1":
            raise InputError("this release reads format 1 only; upgrade gqa-calc.")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise complaint(error, cls.model_fields) from None
