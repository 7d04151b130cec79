"""A model's real cache: transformers fills it on the meta device, which has shapes and no memory."""

import inspect
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import transformers
from torch.fx.experimental import _config as tracing
from torch.utils._python_dispatch import TorchDispatchMode

from gqa_calc.errors import InputError, quoted
from gqa_calc.sources.config import thinker

_SCANS = ("MambaMixer", "DeltaNet", "DeltaAttention")  # modules that loop over tokens in Python
_SCAN_TOKENS = 16


class Measured(NamedTuple):
    """Bytes at 2 a cached value, in the terms of a sweep's row, and what transformers really holds."""

    kv_bytes: int
    state_bytes: int
    cross_attention_bytes: int
    held_bytes: int
    parameters: int


def build(values: Mapping[str, Any]) -> Any:
    """The real model without weights. Remote code is never run."""
    values = thinker(values)
    name = values.get("model_type")
    if not isinstance(name, str) or name not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers {transformers.__version__} has no model type {quoted(name)}, and gqa-calc never"
            " runs remote code. Upgrade transformers, or pass --assume-plain to the other commands."
        )
    with TemporaryDirectory() as folder:  # from_pretrained upgrades old files in ways that from_dict does not
        Path(folder, "config.json").write_text(json.dumps(values), encoding="utf-8")
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    try:
        return _instantiate(config)
    except ImportError:  # a vision tower that needs another library; the cache is the language model's
        return _instantiate(config.get_text_config())


def _instantiate(config: Any) -> Any:
    decoders = [transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, transformers.MODEL_FOR_CAUSAL_LM_MAPPING]
    pairs = [
        transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING,
        transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    ]
    tables = pairs + decoders if config.is_encoder_decoder else decoders + pairs[::-1]
    classes = [
        table[type(config)] for table in (*tables, transformers.MODEL_MAPPING) if type(config) in table
    ]
    if not classes:
        raise InputError(f"transformers has no class that generates text from a {config.model_type} config.")
    named = [each for each in classes if each.__name__ in (config.architectures or ())]
    with torch.device("meta"):
        return (named or classes)[0]._from_config(config, dtype=torch.bfloat16).eval()


class _ValuesAreZero(TorchDispatchMode):
    """Models ask a few yes-or-no questions of tensors that, on the meta device, have no values."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return False if args[0].dtype is torch.bool else 0
        return func(*args, **kwargs or {})


def _short_scan(forward: Any, hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """A recurrent state has one size at any length, so a few tokens do."""
    if torch.is_tensor(kwargs.get("attention_mask")):
        kwargs["attention_mask"] = kwargs["attention_mask"][:, :_SCAN_TOKENS]
    output: torch.Tensor = forward(hidden_states[:, :_SCAN_TOKENS], *args, **kwargs)
    return output.new_empty(*hidden_states.shape[:2], output.shape[-1])


def _prefill(model: Any, seq: int, batch: int, source_seq: int) -> tuple[Any, list[dict[str, Any]]]:
    """Run `seq` tokens. Returns the cache, and the arguments of every write to it."""
    writes: list[dict[str, Any]] = []

    def recorded(method: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(method).bind(*args, **kwargs)
            bound.apply_defaults()
            writes.append(bound.arguments)
            return method(*args, **kwargs)

        return patch.object(transformers.Cache, method.__name__, call)

    scans = [module for module in model.modules() if type(module).__name__.endswith(_SCANS)]
    with ExitStack() as stack:
        writers = ("update", "update_compressed_states")  # older releases lack the second
        contexts: tuple[Any, ...] = (
            torch.no_grad(),
            torch.device("meta"),
            _ValuesAreZero(),  # type: ignore[no-untyped-call]
            tracing.patch(meta_nonzero_assume_all_nonzero=True),  # type: ignore[attr-defined]
            *(recorded(method) for name, method in vars(transformers.Cache).items() if name in writers),
            *(patch.object(module, "forward", partial(_short_scan, module.forward)) for module in scans),
        )
        for context in contexts:
            stack.enter_context(context)
        config, tokens = model.config, torch.zeros(batch, seq, dtype=torch.long)
        inputs = {"decoder_input_ids" if config.is_encoder_decoder else "input_ids": tokens}
        if config.model_type == "whisper":
            inputs["input_features"] = torch.zeros(batch, config.num_mel_bins, 2 * source_seq).bfloat16()
        elif config.is_encoder_decoder:
            inputs["input_ids"] = tokens.new_zeros(batch, source_seq)
        output = model(**inputs, use_cache=True)
    returned = [output.get(key) for key in ("cache", "past_key_values", "cache_params", "state")]
    caches = [cache for cache in returned if cache is not None] + [write["self"] for write in writes]
    if not caches:
        raise InputError("the model kept no cache; an encoder has none.")
    return caches[0], writes


def _tensors(
    node: Any, path: tuple[Any, ...] = (), owner: Any = None
) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """Each tensor within an object, with the keys that lead to it and the object that holds it."""
    if torch.is_tensor(node):
        if node.ndim and node.numel() and "seqlen_offset" not in path:
            yield path, node, owner
    elif isinstance(node, dict | list | tuple):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _tensors(child, (*path, key), owner)
    elif hasattr(node, "__dict__") and not isinstance(node, transformers.PreTrainedConfig | type):
        yield from _tensors(vars(node), path, node)


def measure(model: Any, seq: int, batch: int = 1, source_seq: int | None = None) -> Measured:
    """Fill the cache, and count what the architecture needs of each tensor in it."""
    source_seq = source_seq or getattr(model.config, "max_source_positions", 512)
    cache, writes = _prefill(model, seq, batch, source_seq)
    by_layer = [(id(write["self"].layers[write["layer_idx"]]), write) for write in writes]
    copied = {layer for layer, write in by_layer if write.get("key_states", 0) is write.get("value_states")}
    ratios = {
        (layer, write["name"]): write["group_size"] for layer, write in by_layer if "group_size" in write
    }
    off_cache = [
        vars(module).get(key) for module in model.modules() for key in ("conv1d_state", "recurrent_states")
    ]
    sizes: Counter[str] = Counter()
    for path, tensor, layer in _tensors([cache, off_cache]):
        sizes["held"] += tensor.nbytes
        if "compressed_states" in path:  # transformers also holds a row for the unfinished group
            sizes["kv"] += 2 * tensor[:, 0].numel() * (seq // ratios[id(layer), path[-1]])
        elif path[-1] not in ("keys", "values"):
            sizes["state"] += tensor.nbytes
        elif "cross_attention_cache" in path:
            sizes["cross"] += 2 * tensor.numel()
        elif path[-1] == "keys" or id(layer) not in copied:  # one tensor that is both K and V counts once
            # Between steps, transformers leaves the current token out of a window.
            rows = min(seq, layer.sliding_window) if getattr(layer, "is_sliding", False) else tensor.shape[-2]
            sizes["kv"] += 2 * tensor.numel() // tensor.shape[-2] * rows
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return Measured(sizes["kv"], sizes["state"], sizes["cross"], sizes["held"], parameters)
