"""The bytes that a config's `quantization_config` implies for each of a model's modules."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gqa_calc.errors import InputError, quoted
from gqa_calc.sources.config.values import Config, as_mapping


class Module(NamedTuple):
    """A role (attention, mlp, experts, shared, router, embedding, head or encoder), in one layer or all."""

    role: str
    layer: int | None = None


_LINEAR = ("attention", "mlp", "experts", "shared")
_ALGORITHM_BITS = {"FP8": 8, "MXFP8": 8.25, "NVFP4": 4.5, "MXFP4": 4.25, "INT8": 8, "AWQ": 4.125}
_SKIP_KEYS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "exclude_modules",
    "llm_int8_skip_modules",
)

# A role follows the name of its whole block or of its output projection; the other projections go with it.
_ROLES = {
    "shared": r"shared_(experts?|mlp)( down_proj)?$",
    "experts": r"experts( 0)?( down_proj| w2)?$",
    "attention": r"(attn|attention|mixer)( o_proj| out_proj)?$",
    "mlp": r"(mlp|feed_forward)( [a-z_ ]*down[ _]+proj)?$",
    "head": r"lm_head$",
}


def stored_bytes(modules: Mapping[Module, int], config: Config) -> dict[Module, int]:
    scheme = config.section("quantization_config" if config.get("quantization_config") else "quantization")
    if not scheme.given:
        return {module: 2 * count for module, count in modules.items()}
    bits = _quantised_bits(scheme)
    if config.get("expert_dtype") == "fp4":
        bits[Module("experts")] = _ALGORITHM_BITS["MXFP4"]
    bits |= dict.fromkeys(_named(name for key in _SKIP_KEYS for name in scheme.entries(key)), 16)
    stored = {}
    for module, count in modules.items():
        role = "attention" if module.role in ("kv", "replicated") else module.role
        stored[module] = int(count * bits.get(Module(role, module.layer), bits.get(Module(role), 16)) / 8)
    return stored


def _quantised_bits(scheme: Config) -> dict[Module, float]:
    """Bits a weight, with its share of the scales and zero points."""
    method, group = scheme.get("quant_method"), scheme.get("group_size", 128)
    per_group = 1 / group if isinstance(group, int) and group > 0 else 0
    roles: Iterable[str] = _LINEAR
    if by_name := as_mapping("quantized_layers", scheme.get("quantized_layers", {})):
        return {m: _algorithm(Config(as_mapping(n, own))) for n, own in by_name.items() for m in _named([n])}
    if groups := as_mapping("config_groups", scheme.get("config_groups", {})):
        return {
            m: bits
            for name, own in groups.items()
            for m, bits in _group(Config(as_mapping(name, own))).items()
        }
    if scheme.get("quant_algo"):
        bits = _algorithm(scheme)
    elif method in ("fp8", "fbgemm_fp8"):
        bits = 8
    elif method == "mxfp4":
        bits, roles = _ALGORITHM_BITS["MXFP4"], ["experts"]
    elif method in ("awq", "gptq", "auto-round"):
        bits = scheme.count("bits") + (16 + scheme.count("bits")) * per_group
    elif method == "bitsandbytes":
        bits = (
            (4.127 if scheme.flag("bnb_4bit_use_double_quant") else 4.5) if scheme.flag("load_in_4bit") else 8
        )
    elif method is None and scheme.get("bits"):  # MLX, which quantises the embeddings too
        bits, roles = scheme.count("bits") + 32 * per_group, (*_LINEAR, "embedding", "head")
    else:
        raise InputError(f"quant_method {quoted(method)} is not one that gqa-calc can count.")
    return {Module(role): bits for role in roles}


def _algorithm(scheme: Config) -> float:
    name = str(scheme.get("quant_algo"))
    for word in name.split("_"):
        if word in _ALGORITHM_BITS:
            return _ALGORITHM_BITS[word]
    raise InputError(f"quant_algo {quoted(name)} is not one that gqa-calc can count.")


def _group(group: Config) -> dict[Module, float]:
    """One of compressed-tensors' groups. Four-bit floats have 8-bit scales, and integers 16-bit ones."""
    weights, targets = group.section("weights"), group.entries("targets")
    size = weights.optional("group_size") if weights.get("group_size") != -1 else None
    bits = weights.count("num_bits") + ((8 if weights.get("type") == "float" else 16) / size if size else 0)
    modules = [Module(role) for role in (*_LINEAR, "head")] if "Linear" in targets else _named(targets)
    return dict.fromkeys(modules, bits)


def _named(names: Iterable[Any]) -> list[Module]:
    """The modules that names, globs or regular expressions point at. None of them is run as a pattern."""
    found = []
    for name in names:
        text = " ".join(re.findall(r"\w+", str(name)[-200:]))
        if not re.search("vis|mtp|projector", text):
            number = re.search(r"layers (\d{1,4})\b", text)
            roles = [role for role, pattern in _ROLES.items() if re.search(pattern, text)][:1]
            whole_layer = number and number.end() == len(text)
            found += [
                Module(role, int(number[1]) if number else None)
                for role in (_LINEAR if whole_layer else roles)
            ]
    return found
