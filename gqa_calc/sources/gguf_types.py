"""llama.cpp's file types, and the weights that `llama-quantize` would write for a model.

The rules are those of its `llama-quant.cpp`, with an importance matrix, as most published files have.
A model of many experts is also published in bartowski's mixture, and takes the larger of the two.
"""

import re
from dataclasses import replace

from gqa_calc.errors import InputError, did_you_mean, quoted
from gqa_calc.model import Model
from gqa_calc.sources.gguf_quantizer import KEEPS_MXFP4_EXPERTS, GgufType, Quantizer, Rule
from gqa_calc.weights import Role, Size, Weights


def _all(kind: str) -> Rule:
    return lambda i, n: kind


def _first(count: int, kind: str, rest: str | None = None) -> Rule:
    return lambda i, n: kind if i < count else rest


def _leading(divisor: int, kind: str, rest: str | None = None) -> Rule:
    return lambda i, n: kind if i < n // divisor else rest


def _sensitive(kind: str, rest: str | None = None) -> Rule:
    """The first and last eighths, and every third layer between them."""
    return lambda i, n: kind if i < n // 8 or i >= 7 * n // 8 or (i - n // 8) % 3 == 2 else rest


def _outer(kind: str) -> Rule:
    return lambda i, n: kind if i < n // 8 or i > 7 * n // 8 else None


def _middle(kind: str) -> Rule:
    return lambda i, n: kind if n // 8 <= i < 7 * n // 8 else None


def _two_bit(bits: float, body: str, wider: str, output: str | None = None) -> GgufType:
    return GgufType(
        bits, body, _all(wider), _leading(8, wider), None, "q4_k", output=output, embedding=wider, head="q5_k"
    )


def _with_8_bit_ends(kind: GgufType, bits: float) -> GgufType:
    """bartowski's _L and _XL types."""
    return kind._replace(bits=bits, embedding="q8_0", head="q8_0")


_Q6_K = GgufType(6.56, "q6_k")
_Q5_K_M = GgufType(5.70, "q5_k", _sensitive("q6_k"), _sensitive("q6_k"), fused="q6_k")
_Q4_K_M = GgufType(4.89, "q4_k", _sensitive("q6_k"), _sensitive("q6_k"), fused="q5_k")
_Q3_K_L = GgufType(4.30, "q3_k", _all("q5_k"), _all("q5_k"), output="q5_k", fused="q4_k")
_Q2_K = GgufType(3.16, "q2_k", _all("q3_k"), _all("q3_k"), grouped_value="q4_k", output="q3_k")

GGUF_TYPES = {  # the best quality first
    "q8_0": GgufType(8.50, "q8_0", head="q8_0"),
    "q6_k_l": _with_8_bit_ends(_Q6_K, 6.82),
    "q6_k": _Q6_K,
    "q5_k_l": _with_8_bit_ends(_Q5_K_M, 6.03),
    "q5_k_m": _Q5_K_M,
    "q5_k_s": GgufType(5.57, "q5_k"),
    "q5_1": GgufType(6.04, "q5_1"),
    "q5_0": GgufType(5.59, "q5_0", down=_leading(8, "q5_1")),
    "q4_k_l": _with_8_bit_ends(_Q4_K_M, 5.28),
    "q4_k_m": _Q4_K_M,
    "q4_k_s": GgufType(4.67, "q4_k", _first(4, "q5_k"), _leading(8, "q5_k")),
    "iq4_nl": GgufType(4.65, "iq4_nl", grouped_value="q5_k"),
    "iq4_xs": GgufType(4.42, "iq4_xs", grouped_value="q5_k"),
    "mxfp4_moe": GgufType(8.50, "q8_0", head="q8_0", experts="mxfp4"),
    "q4_1": GgufType(5.10, "q4_1"),
    "q4_0": GgufType(4.65, "q4_0", down=_leading(8, "q4_1")),
    "q3_k_xl": _with_8_bit_ends(_Q3_K_L, 4.76),
    "q3_k_l": _Q3_K_L,
    "q3_k_m": GgufType(
        4.00, "q3_k", _first(2, "q5_k", "q4_k"), _leading(16, "q5_k", "q4_k"), output="q4_k", fused="q4_k"
    ),
    "iq3_m": GgufType(3.76, "iq3_s", _all("q4_k"), _leading(8, "q4_k"), output="q4_k", fused="q4_k"),
    "iq3_s": GgufType(3.66, "iq3_s", grouped_value="q4_k"),
    "q3_k_s": GgufType(3.64, "q3_k"),
    "iq3_xs": GgufType(3.50, "iq3_s", up=_middle("iq3_xxs"), grouped_value="q4_k", query="iq3_xxs"),
    "iq3_xxs": GgufType(
        3.25, "iq3_xxs", grouped_value="q4_k", query="iq2_s", output="iq3_s", embedding="iq3_s", head="q5_k"
    ),
    "q2_k_l": _with_8_bit_ends(_Q2_K, 3.67),
    "q2_k": _Q2_K,
    "iq2_m": _two_bit(2.93, "iq2_s", "iq3_s", output="iq3_s"),
    "q2_k_s": GgufType(2.97, "q2_k", down=_leading(8, "q4_k"), grouped_value="q4_k"),
    "iq2_s": _two_bit(2.74, "iq2_xs", "iq3_s", output="iq3_s"),
    "iq2_xs": _two_bit(2.59, "iq2_xs", "q2_k"),
    "iq2_xxs": _two_bit(2.38, "iq2_xxs", "q2_k"),
    "iq1_m": _two_bit(2.15, "iq1_m", "q2_k", output="iq2_xxs"),
    "iq1_s": _two_bit(2.00, "iq1_s", "q2_k", output="iq2_xxs"),
    # For models that were trained with ternary or binary weights.
    "q2_0": GgufType(2.68, "q2_0", embedding="q4_k"),
    "tq2_0": GgufType(2.52, "tq2_0", embedding="q4_k"),
    "tq1_0": GgufType(2.19, "tq1_0", embedding="q4_k"),
    "q1_0": GgufType(1.48, "q1_0"),
}
WITH_WIDE_ENDS = {
    "q6_k_l": "q6_k",
    "q5_k_l": "q5_k_m",
    "q4_k_l": "q4_k_m",
    "q3_k_xl": "q3_k_l",
    "q2_k_l": "q2_k",
}
# What bartowski gives some layers' routed down-projections.
_EXPERT_BUMPS = {
    "q6_k": "q8_0", "q4_k_s": "q5_k", "iq3_m": "q5_k", "iq3_s": "q5_k", "iq3_xs": "q4_k", "iq3_xxs": "q4_k",
    "iq2_m": "iq3_s", "iq2_s": "iq3_xxs", "iq2_xs": "iq2_s", "iq2_xxs": "iq2_xs", "iq1_m": "iq2_xxs",
    "iq1_s": "iq1_m", "q5_k_m": "q6_k", "q4_k_m": "q6_k", "q3_k_l": "q5_k", "q3_k_m": "q4_k",
    "q2_k": "q3_k",
}  # fmt: skip
_BEFORE_THE_FORK = {"arctic", "dbrx", "deepseek", "deepseek_v2", "jamba", "olmoe", "phimoe", "qwen2_moe"}
_ALIASES = {"q3_k": "q3_k_m", "q4_k": "q4_k_m", "q5_k": "q5_k_m"}


def gguf_type(text: str) -> str | None:
    """The name in GGUF_TYPES, in any case and under any alias; None for other text."""
    name = text.strip().lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name not in GGUF_TYPES and re.fullmatch(r"ud_\w+|q\d_k_xl", name):
        raise InputError(
            f"{quoted(text)} is one of Unsloth's dynamic types, which follow no rule, so only the file tells"
            " its size. Give the file, or its repository as owner/repo:QUANT, as the model."
        )
    return name if name in GGUF_TYPES else None


def quantized(model: Model, name: str) -> Weights:
    """The model's weights as a GGUF file of this type holds them. Such a file has no tower."""
    canonical, weights = gguf_type(name), model.weights
    if canonical is None:
        raise InputError(f"{quoted(name)} is not a GGUF type.{did_you_mean(name, GGUF_TYPES)}")
    if weights is None:
        raise InputError(f"The weights of {model.name} are not known; give their size, such as 20GiB.")
    files = [
        _file(model, weights, mixture) for mixture in _mixtures(canonical, model.family, weights.experts)
    ]
    return replace(max(files, key=lambda file: file.stored_bytes), quantization=canonical, estimated=True)


def _file(model: Model, weights: Weights, mixture: GgufType) -> Weights:
    quantizer = Quantizer(model, weights, mixture)
    predicting = (model.layers[-1],) * len(weights.prediction_layers)
    layers = quantizer.layers((*model.layers, *predicting), (*weights.layers, *weights.prediction_layers))
    return replace(
        weights,
        layers=layers[: len(model.layers)],
        prediction_layers=layers[len(model.layers) :],
        outside=quantizer.outside(),
    )


def _mixtures(name: str, family: str | None, experts: int) -> list[GgufType]:
    """Those that files of this name are published in."""
    mixture = GGUF_TYPES[name]
    if experts == 8:
        return [_for_eight_experts(name, mixture)]
    if experts < 8 or name in ("q8_0", "mxfp4_moe") or family in _BEFORE_THE_FORK:
        return [mixture]
    return [mixture, _for_many_experts(name, mixture)]


def _for_eight_experts(name: str, mixture: GgufType) -> GgufType:
    """llama.cpp's rules for Mixtral."""
    if name == "iq3_m":
        mixture = mixture._replace(down=_sensitive("q4_k"))
    is_widened = re.match(r"iq|q[234]_k", name) and name not in ("q2_k_s", "q3_k_l", "q3_k_xl")
    return _with_wide_kv(mixture)._replace(output="q5_k" if is_widened else None)


def _for_many_experts(name: str, mixture: GgufType) -> GgufType:
    """The main rules of bartowski's fork (April 2025), which widens what every token reads."""
    bump = _EXPERT_BUMPS.get(WITH_WIDE_ENDS.get(name, name))
    is_two_bit = name.startswith(("iq1", "iq2"))
    at_least_4_bits = mixture.body if mixture.bits > 4.4 else "q4_k"
    has_wide_output = name in ("iq2_m", "iq2_s", "iq3_s", "iq3_m", "iq4_xs", "iq4_nl", "q4_k_m")
    return _with_wide_kv(mixture)._replace(
        experts_down=(_outer(bump) if is_two_bit else _sensitive(bump)) if bump else None,
        shared_experts=_sensitive("q8_0", at_least_4_bits),
        mixer=_all("q4_k") if is_two_bit else _sensitive("q8_0" if mixture.bits > 6.5 else "q6_k"),
        output="q5_k" if has_wide_output else at_least_4_bits,
    )


def _with_wide_kv(mixture: GgufType) -> GgufType:
    kind = "q4_k" if mixture.body.startswith(("iq1", "iq2")) else "q8_0"
    return mixture._replace(value=_all(kind), grouped_value=None, key=kind)


def resized(model: Model, label: str | None, size_bytes: int) -> Weights:
    """The weights of a file of this size, shared among layers and roles as its nearest type shares them."""
    name = (label or "").removeprefix("ud-")
    nearest = next(
        (each for each in (name, name.removesuffix("_xl"), f"{name}_moe") if each in GGUF_TYPES | _ALIASES),
        "q8_0",
    )
    shape = quantized(model, nearest)
    experts_bytes = shape.with_prediction_layers(Role.EXPERTS).stored_bytes
    kept = experts_bytes if model.family in KEEPS_MXFP4_EXPERTS and experts_bytes < size_bytes else 0
    scale = (size_bytes - kept) / max(shape.with_prediction_layers().stored_bytes - kept, 1)

    def scaled(role: Role, size: Size) -> Size:
        is_kept = kept and role == Role.EXPERTS
        return size if is_kept else Size(size.parameters, round(size.stored_bytes * scale))

    return replace(shape.map(scaled), quantization=label, estimated=False)
