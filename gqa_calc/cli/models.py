"""The models that a command is about: those that are named, or one that options describe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gqa_calc import InputError, Model, load_model
from gqa_calc.options import declare, declare_flag, one_count, one_length, options_of, parse

PANEL = "Describing a model"
SHAPE = ("layers", "heads", "head_dim", "hidden_size")


@dataclass(frozen=True, kw_only=True)
class Description:
    layers: int | None = declare(
        None,
        one_count,
        "N",
        "Layers of a model that has no file. For windows or a latent, edit the YAML from `show`.",
        panel=PANEL,
    )
    heads: int | None = declare(None, one_count, "N", "Its query heads.", panel=PANEL)
    head_dim: int | None = declare(None, one_count, "N", "Its head size.", panel=PANEL)
    hidden_size: int | None = declare(
        None, one_length, "N", "Its width, to count the K and V projections.", panel=PANEL
    )
    source_seq: int | None = declare(
        None, one_length, "N", "An encoder-decoder's source tokens. Default: 512.", panel=PANEL
    )
    assume_plain: bool = declare_flag("Size an unchecked model by the plain formula.", PANEL)

    @staticmethod
    def take(typed: dict[str, Any]) -> "Description":
        """Move these options out of what was typed."""
        own = {name: typed.pop(name, None) for name in options_of(Description)}
        return Description(**parse(Description, own))

    @property
    def has_shape(self) -> bool:
        return any(getattr(self, name) for name in SHAPE)

    def models(self, sources: Sequence[str] | None, *, exact_weights: bool = False) -> list[Model]:
        models = self._named(list(dict.fromkeys(sources)), exact_weights) if sources else [self._shaped()]
        if not self.source_seq:
            return models
        if not any(part.kind == "cross_attention" for model in models for part in model.parts):
            raise InputError("--source-seq: only an encoder-decoder has a source; leave it out.")
        return [model.with_source_seq(self.source_seq) for model in models]

    def model(self, source: str | None) -> Model:
        """One model, with its exact weights."""
        return self.models([source] if source else None, exact_weights=True)[0]

    def _named(self, sources: list[str], exact_weights: bool) -> list[Model]:
        if self.has_shape:
            raise InputError(
                "Give either MODEL or --layers, --heads and --head-dim; to change a model, edit its `show`"
                " YAML."
            )
        models = [
            load_model(each, assume_plain=self.assume_plain, exact_weights=exact_weights) for each in sources
        ]
        names = [model.name for model in models]
        return [  # rows must say which is which
            replace(model, name=source) if names.count(model.name) > 1 else model
            for model, source in zip(models, sources, strict=True)
        ]

    def _shaped(self) -> Model:
        if not self.has_shape:
            raise InputError(
                "Name a MODEL (see `gqa-calc list`), or describe one with --layers, --heads and --head-dim."
            )
        if not (self.layers and self.heads and self.head_dim):
            raise InputError("A model that has no file needs all of --layers, --heads and --head-dim.")
        return Model.plain(
            layers=self.layers, query_heads=self.heads, head_dim=self.head_dim, hidden_size=self.hidden_size
        )
