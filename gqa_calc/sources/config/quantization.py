"""The type that a config's `quantization_config` gives each of a model's modules.

A setting that is not understood raises InputError, which leaves the weights uncounted.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from gqa_calc.errors import InputError, quoted
from gqa_calc.sources.config.modules import EXPERTS, LINEAR, Matrix, Module, Naming, named
from gqa_calc.sources.config.values import Config, as_mapping

MAX_NAMES = 5000  # distinct names in one setting, once the experts' numbers are taken out
MAX_PICKS = 500_000  # and the modules that they point at together


class Stored(NamedTuple):
    name: str | None
    bits: float  # with its share of the scales and zero points


UNQUANTIZED = Stored(None, 16)
_FLOATS = {
    "fp8": Stored("fp8", 8),
    "mxfp8": Stored("fp8", 8.25),
    "nvfp4": Stored("nvfp4", 4.5),
    "mxfp4": Stored("mxfp4", 4.25),
}
_MODELOPT = _FLOATS | {"int8": Stored("int8", 8), "awq": Stored("int4", 4.125)}
_SKIP_KEYS = (
    "modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "exclude",
    "llm_int8_skip_modules",
)  # fmt: skip
# A key like these changes the bytes in some checkpoint. One that was not read is not understood.
_CHANGES_BYTES = re.compile(
    r"bits|dtype|exclude|ignore|skip|modules|layers?_|_layers|dynamic|sparsity|^mode$"
)
_HARMLESS = re.compile(r"^act|compute_dtype|(pack|scale|_quant)_dtype|to_fuse|kv_|cache|activation")

# What a rule picks: matrices in every layer, or a name. A later rule wins.
Rule = tuple[Collection[Matrix] | str, Stored]


def scheme_of(*configs: Config) -> Config:
    """The first config's settings that has any. MLX and early compressed-tensors have keys of their own."""
    for config in configs:
        for key in ("quantization_config", "compression_config", "quantization"):
            if config.given.get(key):
                return Config(as_mapping(key, config.given[key]))
    return Config({})


def kv_dtype(scheme: Config) -> str | None:
    """The cache type that the checkpoint asks engines for."""
    asked = scheme.get("kv_cache_scheme") or scheme.get("kv_cache_quant_algo")
    if isinstance(asked, dict):
        return "fp8" if (asked.get("num_bits"), asked.get("type")) == (8, "float") else None
    return "fp8" if str(asked).lower() == "fp8" else None


def stored_types(
    modules: Collection[Module], naming: Naming, scheme: Config, config: Config
) -> dict[Module, Stored]:
    types = dict.fromkeys(modules, UNQUANTIZED)
    if not scheme.given:
        return types
    rules = list(_rules(scheme))
    experts = scheme.get("expert_dtype") or scheme.get("store_dtype") or config.get("expert_dtype")
    if experts in ("fp4", "mxfp4"):
        rules.append((EXPERTS, _FLOATS["mxfp4"]))
    rules += _each((name for key in _SKIP_KEYS for name in scheme.entries(key)), UNQUANTIZED)
    for key, value in scheme.given.items():
        if value and key not in scheme.asked and _CHANGES_BYTES.search(key) and not _HARMLESS.search(key):
            raise InputError(f"the quantization setting {quoted(key)} is not one that gqa-calc can count.")
    picks_left = MAX_PICKS
    for picks, stored in _distinct(rules):
        picked = named(picks, naming) if isinstance(picks, str) else naming.everywhere(picks)
        picks_left -= len(picked)
        if picks_left < 0:
            raise InputError("the quantization settings name the same modules too many times over.")
        types |= {module: stored for module in picked if module in types}
    if set(types.values()) == {UNQUANTIZED}:
        raise InputError("the quantization settings name no module that gqa-calc knows.")
    return types


def _distinct(rules: list[Rule]) -> list[Rule]:
    """Checkpoints may name every expert of every layer."""
    last = {
        re.sub(r"experts\.\d+", "experts", picks) if isinstance(picks, str) else frozenset(picks): stored
        for picks, stored in rules
    }
    if len(last) > MAX_NAMES:
        raise InputError(f"the quantization settings name over {MAX_NAMES:,} modules.")
    return list(last.items())


def _each(names: Iterable[Any], stored: Stored) -> list[Rule]:
    return [(LINEAR | {Matrix.HEAD} if name == "Linear" else str(name), stored) for name in names]


def _sections(scheme: Config, key: str) -> Iterator[tuple[str, Config]]:
    for name, own in as_mapping(key, scheme.get(key, {})).items():
        yield name, Config(as_mapping(name, own))


def _rules(scheme: Config) -> Iterator[Rule]:
    method = str(scheme.get("quant_method", "")).lower()
    if scheme.get("quantized_layers"):
        yield from ((name, _modelopt(own)) for name, own in _sections(scheme, "quantized_layers"))
    elif scheme.get("config_groups"):
        yield from _compressed_tensors(scheme)
    elif scheme.get("quant_algo"):
        yield LINEAR, _modelopt(scheme)
    elif method in ("fp8", "fbgemm_fp8", "mxfp8"):
        yield LINEAR, _FLOATS[method.removeprefix("fbgemm_")]
    elif method == "mxfp4":
        yield EXPERTS, _FLOATS["mxfp4"]
    elif method in ("awq", "gptq", "auto-round"):
        yield from _gptq(scheme)
    elif method == "bitsandbytes":
        bits = 4.127 if scheme.flag("bnb_4bit_use_double_quant") else 4.5
        yield LINEAR, Stored("int4", bits) if scheme.flag("load_in_4bit") else Stored("int8", 8)
    elif method == "quark":
        yield LINEAR | {Matrix.HEAD}, _quark(scheme.section("global_quant_config"))
        yield from ((name, _quark(own)) for name, own in _sections(scheme, "layer_quant_config"))
    elif not method and scheme.get("bits"):
        yield from _mlx(scheme)
    else:
        raise InputError(f"quant_method {quoted(method)} is not one that gqa-calc can count.")


def _integers(bits: int, group: object, bits_a_group: int) -> Stored:
    """A group size of -1 or none is a whole row, whose scale is too little to count."""
    if bits >= 16:
        return UNQUANTIZED
    return Stored(f"int{bits}", bits + (bits_a_group / group if isinstance(group, int) and group > 0 else 0))


def _modelopt(scheme: Config) -> Stored:
    name = str(scheme.get("quant_algo"))
    for word in name.lower().split("_"):
        if word in _MODELOPT:
            return _MODELOPT[word]
    raise InputError(f"quant_algo {quoted(name)} is not one that gqa-calc can count.")


def _compressed_tensors(scheme: Config) -> Iterator[Rule]:
    """A group for all Linear modules gives way to those that name their own. ModelOpt may name none."""
    if scheme.section("sparsity_config").get("format", "dense") != "dense":
        raise InputError("gqa-calc cannot count sparse weights.")
    groups = [group for _, group in _sections(scheme, "config_groups") if group.get("weights")]
    rules: list[Rule] = []
    for group in groups:
        weights = group.section("weights")
        bits, size = weights.count("num_bits"), weights.get("group_size")
        stored = _integers(bits, size, 16)
        if weights.get("type") == "float":
            kind = {(4, 16): "nvfp4", (4, 32): "mxfp4", (8, 32): "mxfp8"}.get(
                (bits, weights.optional("group_size") or 0)
            )
            stored = _FLOATS[kind] if kind else stored._replace(name=f"fp{bits}")
        rules += _each(group.entries("targets"), stored) or [(LINEAR, stored)]
    yield from sorted(rules, key=lambda rule: isinstance(rule[0], str))


def _gptq(scheme: Config) -> Iterator[Rule]:
    """GPTQ, AWQ and AutoRound: a 16-bit scale and a zero point for each group."""

    def stored(own: Config) -> Stored:
        bits = own.optional("bits") or scheme.count("bits", "w_bit")
        if str(own.get("data_type", scheme.get("data_type", "int"))) != "int" and bits < 16:
            raise InputError("gqa-calc cannot count this data_type.")
        return _integers(bits, own.get("group_size", scheme.get("group_size", 128)), 16 + bits)

    listed = scheme.entries("modules_in_block_to_quantize")
    names = [name for each in listed for name in (each if isinstance(each, list) else [each])]
    yield from _each(names, stored(scheme)) or [(LINEAR, stored(scheme))]
    if scheme.flag("lm_head"):
        yield {Matrix.HEAD}, stored(scheme)
    yield from ((name, stored(own)) for name, own in _sections(scheme, "extra_config"))
    for name, own in reversed(list(_sections(scheme, "dynamic"))):  # here the first match wins
        if name.startswith("-:"):
            yield name[2:], UNQUANTIZED
        elif own.given:
            yield name.removeprefix("+:"), stored(own)


def _quark(setting: Config) -> Stored:
    weight = setting.section("weight")
    kind = str(weight.get("dtype"))
    if kind.startswith("fp8"):
        return _FLOATS["fp8"]
    if kind == "fp4" and weight.get("group_size") == 32:
        return _FLOATS["mxfp4"]
    raise InputError(f"Quark's dtype {quoted(kind)} is not one that gqa-calc can count.")


def _mlx(scheme: Config) -> Iterator[Rule]:
    """MLX quantises the tables too. Any other key is a module with its own setting, or false."""

    def stored(own: Config) -> Stored:
        mode = str(own.get("mode", "affine"))
        bits, group = own.count("bits"), own.get("group_size", 64)
        if mode == "affine":
            return _integers(bits, group, 32)
        if mode not in _FLOATS:
            raise InputError(f"MLX's mode {quoted(mode)} is not one that gqa-calc can count.")
        return _FLOATS[mode]

    yield LINEAR | {Matrix.EMBEDDING, Matrix.HEAD}, stored(scheme)
    for name in [name for name, own in scheme.given.items() if isinstance(own, dict | bool)]:
        own = scheme.get(name)
        if own is not True:
            yield name, stored(Config(own)) if own else UNQUANTIZED
