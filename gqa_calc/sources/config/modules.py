"""A model's matrices, as finely as quantisation settings tell them apart, and the names for them."""

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from gqa_calc.errors import InputError, quoted
from gqa_calc.weights import Role


class Matrix(IntEnum):
    QUERY = auto()  # with an output gate, and a latent's up-projections
    KV = auto()
    LATENT = auto()  # a latent's down-projections, and indexers
    OUTPUT = auto()
    MIXER_IN = auto()
    MIXER_OUT = auto()
    MLP_UP = auto()  # with the gate
    MLP_DOWN = auto()
    SHARED_UP = auto()
    SHARED_DOWN = auto()
    EXPERTS_UP = auto()
    EXPERTS_DOWN = auto()
    ROUTER = auto()  # and any other small matrix that stays whole and unquantised
    EMBEDDING = auto()
    HEAD = auto()
    TOWER = auto()


class Module(NamedTuple):
    matrix: Matrix
    layer: int | None = None


ATTENTION = {Matrix.QUERY, Matrix.KV, Matrix.LATENT, Matrix.OUTPUT}
MIXER = {Matrix.MIXER_IN, Matrix.MIXER_OUT}
DENSE = {Matrix.MLP_UP, Matrix.MLP_DOWN}
SHARED = {Matrix.SHARED_UP, Matrix.SHARED_DOWN}
EXPERTS = {Matrix.EXPERTS_UP, Matrix.EXPERTS_DOWN}
LINEAR = ATTENTION | MIXER | DENSE | SHARED | EXPERTS

ROLES = {
    **dict.fromkeys({Matrix.QUERY, Matrix.OUTPUT, *MIXER}, Role.ATTENTION),
    **dict.fromkeys({Matrix.LATENT, Matrix.ROUTER}, Role.REPLICATED),
    **dict.fromkeys(DENSE | SHARED, Role.MLP),
    **dict.fromkeys(EXPERTS, Role.EXPERTS),
    Matrix.KV: Role.KV,
    Matrix.EMBEDDING: Role.EMBEDDING,
    Matrix.HEAD: Role.HEAD,
    Matrix.TOWER: Role.TOWER,
}

_BLOCKS = {  # the innermost first
    r"shared_(experts?|mlp)|share_expert": SHARED,
    r"experts?|switch_mlp": EXPERTS,
    r"linear_attn|mamba|conv": MIXER,
    r"(self_)?(attn|attention)": ATTENTION | MIXER,
    r"block_sparse_moe|moe": SHARED | EXPERTS,
    r"mlps?|feed_forward|ffn": DENSE | SHARED | EXPERTS,
    r"mixer": LINEAR,
}
_UP = {Matrix.MLP_UP, Matrix.SHARED_UP, Matrix.EXPERTS_UP}
_DOWN = {Matrix.MLP_DOWN, Matrix.SHARED_DOWN, Matrix.EXPERTS_DOWN}
_PROJECTIONS = {  # any other name within a block is of something small, or goes with its neighbour
    r"q(_b)?_proj|wq(_b)?|in_proj(_qkvz?)?": {Matrix.QUERY, Matrix.MIXER_IN},
    r"qkv_proj|query_key_value|c_attn|wqkv": {Matrix.QUERY, Matrix.KV},
    r"v_proj|wv": {Matrix.KV},
    r"q_a_proj|wq_a": {Matrix.LATENT},
    r"o_proj|out_proj|wo(_b)?|dense": {Matrix.OUTPUT, Matrix.MIXER_OUT},
    r"(gate_)?up_proj|w3|fc1|c_fc|dense_h_to_4h|input_linear": _UP,
    r"down_proj|w2|fc2|dense_4h_to_h|output_linear": _DOWN,
    r"c_proj": {Matrix.OUTPUT, *_DOWN},
}
_TABLES = {r"lm_head|head|output_layer": Matrix.HEAD, r"embed_tokens|embeddings?|wte": Matrix.EMBEDDING}
_TOWER = re.compile(r"vis(ion|ual)|audio|projector|merge")
_LAYERS = re.compile(r"\b(?:layers|h)\\?\.((?:[^.\\]|\\d)*)")
_CHOICE = re.compile(r"\((?:\?:)?([\w|]+)\)(\w*)")
_FILLER = {"", "re", "model", "language_model", "backbone", "transformer", "decoder", "weight", "d", "mtp"}


class Naming(NamedTuple):
    layers: range
    predictors: range  # the prediction layers
    mixer_is_self_attn: bool  # KDA and lightning layers go by that name; other mixers have their own

    def everywhere(self, matrices: Iterable[Matrix]) -> list[Module]:
        return [
            Module(matrix, layer) for matrix in matrices for layer in (None, *self.layers, *self.predictors)
        ]


def named(name: str, naming: Naming) -> list[Module]:
    """The modules that a name, a glob or a regular expression points at, judged by the words in it.

    Families name their modules in their own ways, so it cannot be run as a pattern.
    """
    text = name[-200:]
    if _TOWER.search(text):
        return []
    numbered = _LAYERS.search(text)
    rest = text[numbered.end() :] if numbered else text
    rest = _CHOICE.sub(lambda found: " ".join(each + found[2] for each in found[1].split("|")), rest)
    words = tuple(word for word in re.split(r"\W+", rest) if word not in _FILLER and not word.isdigit())
    matrices = _matrices(words) if words or not (numbered or "mtp" in text) else LINEAR
    if "self_attn" in words and not naming.mixer_is_self_attn:
        matrices = matrices - MIXER
    if "mtp" in text:
        return [Module(matrix, layer) for matrix in matrices for layer in naming.predictors]
    if not numbered:
        return naming.everywhere(matrices)
    layers = _numbers(numbered[1], range(naming.predictors.stop))
    return [Module(matrix, layer) for matrix in matrices for layer in layers]


@lru_cache(256)
def _matrices(words: tuple[str, ...]) -> set[Matrix]:
    def has(pattern: str, among: Iterable[str]) -> bool:
        return any(re.fullmatch(pattern, word) for word in among)

    if tables := {matrix for pattern, matrix in _TABLES.items() if has(pattern, words[-1:])}:
        return tables
    blocks = [pattern for pattern in _BLOCKS if has(pattern, words)]
    block = _BLOCKS[blocks[0]] if blocks else LINEAR
    if blocks and has("|".join(blocks), words[-1:]):
        return block
    if "indexer" in words:
        return set()
    if blocks[:1] == ["mlps?|feed_forward|ffn"]:  # a projection straight inside an MLP is no expert's
        block = DENSE
    return block & set().union(*(kinds for pattern, kinds in _PROJECTIONS.items() if has(pattern, words)))


def _numbers(pattern: str, layers: range) -> Iterable[int]:
    """The layers that a number, a wildcard or a small regular expression such as `([0-2]|61)` picks."""
    pattern = pattern.removesuffix("$")
    if re.fullmatch(r"\d+\*?", pattern):
        return {int(pattern.rstrip("*"))}
    if pattern in ("", "*", r"\d+", r"\d*", r"(\d+)", "[0-9]+", "[0-9]*"):
        return layers
    if re.fullmatch(r"(\[[\d-]+\]\??|\d|\\d\??|\(\?:|[()|]){1,40}", pattern):  # nothing in it repeats
        try:
            return {layer for layer in layers if re.fullmatch(pattern, str(layer))}
        except re.error:
            pass
    raise InputError(f"gqa-calc cannot tell which layers {quoted(pattern)} means.")
