"""Weights that are known only as totals, spread over a model's layers and roles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

from gqa_calc.errors import InputError
from gqa_calc.model import Model
from gqa_calc.units import ceil_div
from gqa_calc.weights import Piece, Role, Weights, projections


@dataclass(frozen=True, kw_only=True)
class Totals:
    parameters: int  # tied weights once; no multi-token prediction layers
    active_parameters: int | None = None  # used by one token of text, where that is not all of them
    encoder_parameters: int = 0
    experts: int = 0
    active_experts: int = 0
    tied_embeddings: bool = False
    stored_bytes: int | None = None  # where that is not 2 bytes a parameter
    stored_expert_bytes: int | None = None  # the routed experts' part of `stored_bytes`
    estimated: bool = False
    mlp_width: int | None = None
    expert_width: int | None = None

    def __post_init__(self) -> None:
        text = self.parameters - self.encoder_parameters
        if not 0 < (self.active_parameters or text) <= text:
            raise InputError("parameters must be above 0, and cover the active and encoder parameters.")
        is_sparse = (self.active_parameters or text) < text
        if is_sparse != (0 < self.active_experts < self.experts) or self._routed > text:
            raise InputError(
                "a mixture of experts needs active_parameters, experts and active_experts that agree."
            )

    @classmethod
    def of(cls, weights: Weights) -> Self:
        routed = weights.of(Role.EXPERTS)
        is_sparse = routed.parameters > 0 and 0 < weights.active_experts < weights.experts
        is_16_bit = weights.stored_bytes == 2 * weights.parameters
        return cls(
            parameters=weights.parameters,
            active_parameters=weights.active_parameters if is_sparse else None,
            encoder_parameters=weights.of(Role.TOWER).parameters,
            experts=weights.experts if is_sparse else 0,
            active_experts=weights.active_experts if is_sparse else 0,
            tied_embeddings=weights.tied_embeddings,
            stored_bytes=None if is_16_bit else weights.stored_bytes,
            stored_expert_bytes=routed.stored_bytes if is_sparse and not is_16_bit else None,
            estimated=weights.estimated,
            mlp_width=weights.mlp_width,
            expert_width=weights.expert_width,
        )

    @property
    def _routed(self) -> int:
        """The routed experts' parameters: those that a token leaves idle, scaled up to all of them."""
        text = self.parameters - self.encoder_parameters
        idle, idle_experts = text - (self.active_parameters or text), self.experts - self.active_experts
        return ceil_div(idle * self.experts, idle_experts) if idle_experts > 0 else 0

    def spread(self, model: Model) -> Weights:
        """The tables and the projections follow from the model's shape, and the MLPs take what is left."""
        others = [piece for piece in self._unrouted(model) if piece.parameters]
        routed = _deal(self._routed, [1] * len(model.layers))
        stored = self.stored_bytes or 2 * self.parameters
        routed_bytes = stored * self._routed // self.parameters
        if self._routed and self.stored_expert_bytes and self.stored_expert_bytes < stored:
            routed_bytes = self.stored_expert_bytes
        other_bytes = _deal(stored - routed_bytes, [piece.parameters for piece in others])
        pieces = [piece._replace(stored_bytes=size) for piece, size in zip(others, other_bytes, strict=True)]
        for index, size in enumerate(zip(routed, _deal(routed_bytes, routed), strict=True)):
            pieces.append(Piece(index, Role.EXPERTS, *size))
        return Weights.gather(
            pieces,
            model.layers,
            experts=self.experts,
            active_experts=self.active_experts,
            mlp_width=self.mlp_width,
            expert_width=self.expert_width,
            tied_embeddings=self.tied_embeddings,
            estimated=self.estimated,
        )

    def _unrouted(self, model: Model) -> Iterator[Piece]:
        left = self.parameters - self.encoder_parameters - self._routed
        width = model.hidden_size or 0
        tables = [Role.EMBEDDING] if self.tied_embeddings else [Role.EMBEDDING, Role.HEAD]
        shaped = [Piece(None, role, width * (model.vocab_size or 0), 0) for role in tables]
        for index, layer in enumerate(model.layers):
            shaped += [Piece(index, role, count, 0) for role, count in projections(layer, width).items()]
        wanted = [piece.parameters for piece in shaped]
        given = _deal(min(sum(wanted), left), wanted)
        yield Piece(None, Role.TOWER, self.encoder_parameters, 0)
        yield from (piece._replace(parameters=count) for piece, count in zip(shaped, given, strict=True))
        for index, count in enumerate(_deal(left - sum(given), [1] * len(model.layers))):
            yield Piece(index, Role.MLP, count, 0)


def _deal(amount: int, shares: Sequence[int]) -> list[int]:
    """Whole numbers in these proportions that add up to `amount`."""
    whole = sum(shares) or 1
    edges = [amount * so_far // whole for so_far in accumulate(shares, initial=0)]
    return [end - start for start, end in pairwise(edges)]
