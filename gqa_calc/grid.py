# ruff: noqa: RUF009 (`declare` makes a field)
"""The sweep: every combination of models, lengths, batches, cache types, GPU counts and groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from gqa_calc.cache import Footprint
from gqa_calc.dtypes import DTYPES, CacheType, parse_cache_type
from gqa_calc.errors import InputError
from gqa_calc.layers import Latent
from gqa_calc.model import Model
from gqa_calc.options import counts, counts_or_words, declare, parse, words

Row = TypeVar("Row", covariant=True)

MAX_ROWS = 20_000_000


def _cache_types(asked: Any) -> list[CacheType]:
    if not (names := words(asked)):
        raise InputError("The list is empty; give at least one type.")
    return list(dict.fromkeys(map(parse_cache_type, names)))


def _tps(asked: Any) -> list[int | str]:
    found = counts_or_words("tp", asked, ("auto",))
    if "auto" in found and len(found) > 1:
        raise InputError("--tp auto cannot be part of a list; give either auto or numbers.")
    return found


@dataclass(frozen=True, kw_only=True)
class Axes:
    """The options that a sweep combines. None is one that was not given."""

    seq: list[int] | None = declare(
        None, lambda asked: counts("seq", asked), "N",
        "Tokens in each sequence. Default: the model's maximum.", many=True,
    )  # fmt: skip
    batch: list[int] | None = declare(
        None, lambda asked: counts("batch", asked), "N", "Concurrent sequences. Default: 1.", many=True
    )
    groups: list[int | Literal["all", "native"]] | None = declare(
        None, lambda asked: counts_or_words("groups", asked, ("all", "native")), "G",
        "KV groups: a number, native (as published) or all (MHA to MQA).", many=True,
    )  # fmt: skip
    kv_dtype: list[CacheType] | None = declare(
        None, _cache_types, "TYPE", "Cache type, or K/V as in q8_0/q4_0. Default: bf16.",
        many=True, choices=lambda: DTYPES,
    )  # fmt: skip
    tp: list[int | Literal["auto"]] | None = declare(
        None, _tps, "N", "Tensor-parallel GPUs, or auto for the smallest layout that fits.", many=True
    )

    @property
    def is_auto(self) -> bool:
        return self.tp == ["auto"]


class CacheSize(NamedTuple):
    """One row of a sweep. docs/commands.md describes each field."""

    model: str
    groups: int | None
    native: bool
    kind: str
    seq: int
    batch: int
    kv_dtype: str
    tp: int
    bytes_per_token: int
    kv_bytes: int
    state_bytes: int
    cross_attention_bytes: int
    total_bytes: int
    bytes_per_gpu: int
    reduction: float | None
    kv_projection_parameters: int | None


class Variant:
    """A model at one g, cache type and tp: all of a row that does not depend on length or batch."""

    def __init__(self, published: Model, model: Model, dtype: CacheType, tp: int) -> None:
        self.published, self.model, self.dtype, self.tp = published, model, dtype, tp
        self.whole = Footprint(model.parts, dtype)
        self._per_gpu = self.whole if tp == 1 else Footprint(model.parts, dtype, tp)
        self._mha = Footprint(model.with_groups(None).parts, dtype) if model.attention else None
        self.native = model.parts == published.parts
        self._labels = (model.name, model.groups, self.native, kind_of(model))
        self._dtype_name, self._projections = dtype.name, model.kv_projection_parameters

    def at(self, seq: int) -> Callable[[int], CacheSize]:
        """The row at this length, as a function of the batch."""
        name, groups, native, kind = self._labels
        whole, dtype, tp, projections = self.whole, self._dtype_name, self.tp, self._projections
        kv, state, cross = whole.kv_bytes(seq), whole.state_bytes, whole.cross_attention_bytes
        per_token, total = whole.bytes_per_token(seq), kv + state + cross
        per_gpu = total if tp == 1 else self._per_gpu.total_bytes(seq)
        reduction = round(self._mha.total_bytes(seq) / total, 6) if self._mha and total else None

        def row(batch: int) -> CacheSize:
            return tuple.__new__(CacheSize, (  # twice as fast as CacheSize(...)
                name, groups, native, kind, seq, batch, dtype, tp, per_token, kv * batch, state * batch,
                cross * batch, total * batch, per_gpu * batch, reduction, projections,
            ))  # fmt: skip

        return row


def kind_of(model: Model) -> str:
    if not model.attention:
        return "latent" if any(isinstance(part, Latent) for part in model.parts) else "recurrent"
    if all(part.kv_heads == part.query_heads for part in model.attention):
        return "MHA"
    return {None: "mixed", 1: "MQA"}.get(model.groups, "GQA")


def regroupings(model: Model, groups: Iterable[int | str]) -> list[Model]:
    """The model at each g asked for: `all`, `native` or numbers. Without groups, it is its only row."""
    found: list[Model] = []
    for asked in groups:
        if isinstance(asked, int):
            found.append(model.with_groups(asked) if model.attention else model)
            continue
        if asked == "native" or model.groups is None:
            found.append(model)
        if asked == "all":
            found += map(model.with_groups, model.valid_groups)
    return list({variant.layers: variant for variant in found}.values())


class Grid:
    """The rows of a sweep, checked when it is made and computed as they are read."""

    def __init__(self, models: Sequence[Model], **typed: Any) -> None:
        self.axes = axes = Axes(**parse(Axes, typed))
        self.batches, dtypes = axes.batch or [1], axes.kv_dtype or [parse_cache_type("bf16")]
        tps = [size for size in axes.tp or [] if isinstance(size, int)] or [1]
        self.blocks: list[tuple[list[int], list[Variant]]] = []
        self.left_out = 0  # rows whose g and tp cannot go together
        families = [(model, regroupings(model, axes.groups or ["all"])) for model in models]
        if not families:
            raise InputError("A list is empty; give at least one model.")
        valid = {size for _, regrouped in families for each in regrouped for size in each.valid_tps}
        for model, regrouped in families:
            lengths = axes.seq or [model.default_seq()]
            pairs = [(size, each) for size in tps for each in regrouped if size in each.valid_tps]
            # Rows may be left out, but never all those of a tp or of a model.
            if refused := [size for size in tps if size not in valid] or ([] if pairs else tps):
                (model if model in regrouped else regrouped[0]).check_tp(refused[0])
            missing = (len(tps) * len(regrouped) - len(pairs)) * len(dtypes)
            self.left_out += missing * len(lengths) * len(self.batches)
            variants = [Variant(model, each, dtype, size) for dtype in dtypes for size, each in pairs]
            self.blocks.append((lengths, variants))
        check_rows(len(self))

    def __len__(self) -> int:
        return sum(len(lengths) * len(variants) for lengths, variants in self.blocks) * len(self.batches)

    def __iter__(self) -> Iterator[CacheSize]:
        return combine(self.blocks, self.batches)


class Sizer(Protocol[Row]):
    def at(self, seq: int) -> Callable[[int], Row]: ...


def combine(blocks: Iterable[tuple[list[int], Sequence[Sizer[Row]]]], batches: list[int]) -> Iterator[Row]:
    """Rows in order of model, length, batch and variant."""
    for lengths, sizers in blocks:
        for seq in lengths:
            rows = [sizer.at(seq) for sizer in sizers]
            for batch in batches:
                for row in rows:
                    yield row(batch)


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"That is {count:,} rows, and a grid holds {MAX_ROWS:,}; shorten a list.")
