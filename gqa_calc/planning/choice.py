"""The answer of `fit`, which may take a choice: among a repository's quantisations, or for --weights auto."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gqa_calc.errors import InputError, either
from gqa_calc.grid import Grid
from gqa_calc.model import Model
from gqa_calc.options import listed
from gqa_calc.planning.deployment import is_auto
from gqa_calc.planning.engines.llama_cpp import LlamaCpp
from gqa_calc.planning.engines.llama_cpp.memory import NO_OFFLOAD, Offload
from gqa_calc.planning.engines.llama_cpp.replica import Placed, Placer
from gqa_calc.planning.planner import Answer, Planner, deployments
from gqa_calc.sources import load_model
from gqa_calc.sources.gguf_types import GGUF_TYPES
from gqa_calc.units import ceil_div

USUAL_SEQ = 16_384
SMALLER_CACHE = "q8_0"
_USUAL_TYPES = (
    "q8_0", "q6_k", "q5_k_m", "q5_k_s", "q4_k_m", "q4_k_s", "iq4_xs", "q3_k_l", "q3_k_m", "iq3_m", "iq3_xs",
    "iq3_xxs", "q2_k", "iq2_m", "iq2_xs", "iq2_xxs",
)  # fmt: skip
_OLDER_TYPES = ("q5_1", "q5_0", "q4_1", "q4_0")  # worse than K types of their size
# Bits a weight
_MOST_BITS = 8.7  # Q8_0's; a larger file is slower, and hardly better
_USUAL_BITS = 5.0  # Q4_K_M's, the most worth reading from the host's memory
_GOOD_BITS, _FAIR_BITS = 4.2, 3.2  # from IQ4_XS, and from IQ3_XXS
_READING_TOKENS_PER_S = 10


class Candidate(NamedTuple):
    answer: Answer

    @property
    def label(self) -> str:
        return self.answer.row.weights or "as stored"

    @property
    def size_bytes(self) -> int:
        weights = self.answer.engine.model.weights
        return weights.without_tower().stored_bytes if weights else 0

    @property
    def bits(self) -> float:
        """Its type's usual bits, as a small model's file is wider than its type."""
        if self.label in GGUF_TYPES and not GGUF_TYPES[self.label].experts:
            return GGUF_TYPES[self.label].bits
        weights = self.answer.engine.model.weights
        assert weights
        return 8 * self.size_bytes / weights.without_tower().parameters

    @property
    def offload(self) -> Offload:
        replica = self.answer.replica
        return replica.split.offload if isinstance(replica, Placed) else NO_OFFLOAD

    @property
    def max_seq_without_offload(self) -> int | None:
        row, _, replica = self.answer
        if not isinstance(replica, Placed) or not replica.memory.host:
            return row.max_seq
        alone = Placer(replace(replica.memory, host=None), replica.max_sequences)
        return alone.max_seq(ceil_div(row.batch, row.replicas))[0]

    @property
    def rank(self) -> int:
        """0 is the most wanted: what is good and fast, then what is good, then what is fast."""
        row, engine, _ = self.answer
        if not isinstance(engine, LlamaCpp):
            return 0
        is_slow = (
            engine.gpu.vendor == "cpu" and (row.decode_tokens_per_s_per_user or 0) < _READING_TOKENS_PER_S
        )
        if self.offload == NO_OFFLOAD and not is_slow and _GOOD_BITS <= self.bits <= _MOST_BITS:
            return 0
        if self.bits > _USUAL_BITS:
            return 3 if self.bits <= _MOST_BITS else 4
        return 1 if not self.offload.layers and self.bits >= _FAIR_BITS else 2


class Choice(NamedTuple):
    candidates: list[Candidate]  # the best quality first
    chosen: Candidate  # where none fits, the smallest

    def with_smaller_cache(self) -> Candidate | None:
        """The choice with llama.cpp's 8-bit cache, if that allows a better type or keeps more on the GPUs."""
        engine = self.chosen.answer.engine
        if not isinstance(engine, LlamaCpp) or engine.deployment.kv_dtype:
            return None
        no_smaller = [each for each in self.candidates if each.bits >= self.chosen.bits]
        try:
            others = [Candidate(each.answer.redraft(kv_dtype=SMALLER_CACHE)) for each in no_smaller]
        except InputError:  # its blocks do not divide these heads
            return None
        best, chosen = others[_best(others)], self.chosen
        gains = best.bits > chosen.bits or best.offload < chosen.offload or not chosen.answer.row.fits
        return best if gains and best.answer.row.fits else None


def _planner(model: Model, label: str | None, typed: dict[str, Any]) -> tuple[Grid, Planner]:
    grid = Grid([model], **typed)
    (found,) = deployments(grid, typed)
    if len(found) > 1 or len(grid) > 1:
        raise InputError("fit takes one value for each option; use sweep for lists.")
    return grid, Planner(replace(found[0], weights=label))


def _candidate(model: Model, label: str | None, typed: dict[str, Any]) -> Candidate:
    grid, planner = _planner(model, label, typed)
    seq = grid.axes.seq[0] if grid.axes.seq else planner.engine.default_seq()
    if not grid.axes.seq and planner.engine.name == "llama.cpp":
        seq = min(seq, USUAL_SEQ)
    return Candidate(planner.draft(seq, grid.batches[0]))


def _best(candidates: Sequence[Candidate]) -> int:
    fitting = [index for index, each in enumerate(candidates) if each.answer.row.fits]

    def preference(index: int) -> tuple[int, bool]:
        return candidates[index].rank, candidates[index].label in _OLDER_TYPES

    return min(fitting, key=preference, default=len(candidates) - 1)


def _choice(drafts: list[Candidate], index: int) -> Choice:
    """Only the chosen one is planned in full."""
    chosen = Candidate(drafts[index].answer.replan())
    return Choice([*drafts[:index], chosen, *drafts[index + 1 :]], chosen)


def among_types(model: Model, typed: dict[str, Any]) -> Choice:
    """--weights auto. llama.cpp's types are tried unless another engine is named."""
    if not model.weights:
        raise InputError(
            f"The weights of {model.name} cannot be counted; give --weights a size, such as 16GiB."
        )
    typed = typed | {"weights": None}
    engine = _planner(model, None, typed)[1].engine
    if engine.name is None and not typed.get("engine"):
        return among_types(model, typed | {"engine": "llama.cpp"})
    labels = _USUAL_TYPES if isinstance(engine, LlamaCpp) else (None, *engine.weight_types)
    candidates = [_candidate(model, label, typed) for label in labels]
    if isinstance(engine, LlamaCpp) and model.weights.quantization == "mxfp4":
        own = _candidate(model, "mxfp4_moe", typed)  # more bits add nothing to experts that have only these
        candidates = [own, *(each for each in candidates if each.size_bytes < own.size_bytes)]
    return _choice(candidates, _best(candidates))


def among_files(files: Sequence[Model], typed: dict[str, Any], *, assume_plain: bool = False) -> Choice:
    """A repository's quantisations, the largest first. --weights may name one of them."""

    def candidate(model: Model) -> Candidate:
        return _candidate(model, _label(model), plain)

    plain = typed | {"weights": None}
    if typed.get("weights") and not is_auto(typed["weights"]):
        files = [_named(files, typed["weights"])]
    candidates, is_exact = list(map(candidate, files)), set()
    # Only a file's own header says how its size divides among the layers.
    while (index := _best(candidates)) not in is_exact:
        exact = load_model(files[index].source or "", assume_plain=assume_plain)
        candidates[index] = candidate(replace(exact, notes=files[index].notes))
        is_exact.add(index)
    return _choice(candidates, index)


def _label(model: Model) -> str | None:
    return model.weights.quantization if model.weights else None


def _named(files: Sequence[Model], asked: Any) -> Model:
    wanted = ",".join(str(each).strip() for each in listed(asked))
    for model in files:
        if _label(model) == wanted.lower():
            return model
    labels = [label.upper() for label in map(_label, files) if label]
    raise InputError(f"--weights: there is no {wanted} file; give {either([*labels, 'auto'])}.")
