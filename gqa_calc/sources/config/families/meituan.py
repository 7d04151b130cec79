"""Meituan's LongCat."""

from dataclasses import replace

from gqa_calc.layers import Layer
from gqa_calc.sources.config.family import Family, Keys
from gqa_calc.sources.config.layout import with_keys
from gqa_calc.sources.config.modules import Matrix, Module
from gqa_calc.sources.config.parameters import Counting, Mlp, dense, sparse
from gqa_calc.sources.config.values import Config
from gqa_calc.units import ceil_div


def _longcat(config: Config, family: Family) -> list[Layer]:
    """Each of its layers attends twice."""
    return with_keys(config, family, num_hidden_layers=2 * config.count("num_layers"))


def _mlp(config: Config, index: int) -> Mlp:
    """Each half has a dense MLP, and the pair one set of experts. A token also picks empty ones."""
    if index % 2:
        return dense(config, index)
    mlp = sparse(config, index)
    choices = mlp.experts + (config.optional("zero_expert_num") or 0)
    return mlp._replace(
        width=dense(config, index).width, active_experts=ceil_div(mlp.active_experts * mlp.experts, choices)
    )


def _ngram_tables(config: Config) -> dict[Module, int]:
    rows = config.share("ngram_vocab_size_ratio", 0, most=1000) * config.count("vocab_size")
    return {Module(Matrix.EMBEDDING): int(rows * config.width)}


def _by_architecture(keys: Keys) -> Keys | None:
    return (
        {**keys, "model_type": "longcat_flash"} if "LongcatFlash" in str(keys.get("architectures")) else None
    )


_LONGCAT = Family(
    "longcat_flash", layout=_longcat, predictor=None, weights=Counting(mlp=_mlp, extra=_ngram_tables)
)

FAMILIES = [
    replace(_LONGCAT, recognises=_by_architecture),
    replace(_LONGCAT, names="longcat_flash_ngram", runs_as="longcat_flash"),
]
