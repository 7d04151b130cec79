"""A checkpoint with another number of KV groups, written one shard at a time."""

import json
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from math import exp
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from gqa_calc.api import cache_size
from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints import text as texts
from gqa_calc.checkpoints.pooling import check_method, regroup
from gqa_calc.errors import InputError
from gqa_calc.layers import Attention, Latent
from gqa_calc.model import Model
from gqa_calc.options import option
from gqa_calc.sources import Source
from gqa_calc.sources.config import from_config, text_keys
from gqa_calc.sources.config.values import defaults
from gqa_calc.sources.files import reading
from gqa_calc.sources.safetensors import INDEX, header, shards
from gqa_calc.units import Count, parse_count

# For each of these, a test checks that raising g leaves the real model's logits as they were.
FAMILIES = (
    "cohere", "cohere2", "gemma", "gemma2", "gemma3_text", "glm4", "granite", "llama", "ministral", "mistral",
    "mixtral", "olmo2", "olmo3", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3",
    "starcoder2",
)  # fmt: skip
_KV_TENSOR = re.compile(
    r"(?!.*vis)(?:.*\.)?layers\.(\d+)\.self_attn\.(k_proj|v_proj|qkv_proj|k_norm)\.(weight|bias)"
)


class Conversion(NamedTuple):
    """What `convert` did. The cache is for one sequence of `seq` tokens, in 16 bits."""

    target: str
    method: str
    groups_before: int
    groups_after: int
    seq: int
    kv_bytes_before: int
    kv_bytes_after: int
    perplexity_before: float | None = None
    perplexity_after: float | None = None
    text_tokens: int | None = None


def convert(
    source: Source,
    target: Source,
    groups: Count,
    *,
    method: str = "mean",
    text: Source | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> Conversion:
    """Write `source` with `groups` KV heads as the new folder `target`. `text` adds perplexities."""
    check_method(method)
    with option("groups"):
        groups = parse_count(groups)
    target, (place, values) = Path(target).expanduser(), folders.find(source)
    folders.check_target(target, place)
    with reading(source):
        model = _convertible(values, str(source))
    changed, old = model.with_groups(groups), model.attention[0]
    if groups == old.kv_heads:
        raise InputError(f"{source} has {groups} KV groups already; choose another --groups.")
    folder, seq = folders.with_weights(place), model.max_seq or 4096
    change = _Change(old, groups, method, wide_norm=model.family in ("olmo2", "olmo3"))
    size = _check_tensors(folder, change, len(model.layers))
    folders.check_space(target, size)
    before, after = (cache_size(each, seq).kv_bytes for each in (model, changed))
    done = Conversion(str(target), method, old.kv_heads, groups, seq, before, after)
    if text is not None:
        texts.quiet()
        rows = texts.read_rows(
            folder, Path(text).expanduser(), min(texts.DEFAULT_SEQ, seq), texts.EVALUATED_TOKENS
        )
        done = done._replace(perplexity_before=exp(texts.loss(folder, rows)), text_tokens=rows.numel())

    with folders.creating(target) as draft:
        weight_map, written = {}, 0
        for shard in shards(folder):
            for name, count in _convert_shard(shard, draft / shard.name, change).items():
                weight_map[name], written = shard.name, written + count
            progress(written / size)
        config = deepcopy(values)
        (config.get("text_config") or config)["num_key_value_heads"] = groups
        files = {"config.json": config}
        if (folder / INDEX).exists():
            files[INDEX] = {"metadata": {"total_size": written}, "weight_map": weight_map}
        for name, content in files.items():
            (draft / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        folders.copy_companions(folder, draft)
        if text is not None:
            done = done._replace(perplexity_after=exp(texts.loss(draft, rows)))
    return done


def _convertible(values: dict[str, Any], name: str) -> Model:
    model = from_config(values, name)
    if any(isinstance(part, Latent) for part in model.parts):
        raise InputError("it uses latent attention, which has no KV heads to regroup.")
    if any(
        keys.get(key)
        for keys in (values, text_keys(values).given)
        for key in ("quantization_config", "quantization")
    ):
        raise InputError(
            "its weights are quantised and cannot be averaged; convert the 16-bit checkpoint, then quantise."
        )
    if "num_key_value_heads" not in defaults().get(model.family or "", {}):
        raise InputError(
            f"the code of {model.family} models has no setting for KV heads, so the result would not load."
        )
    if model.family not in FAMILIES:
        raise InputError(
            f"converting {model.family} has not been checked; these have: {', '.join(FAMILIES)}."
        )
    return model


class _Change(NamedTuple):
    old: Attention
    groups: int
    method: str
    wide_norm: bool  # K's norm spans all heads, where most models share one head's norm among them

    def pieces(self, name: str, shape: Sequence[int]) -> list[int]:
        """The first axis as lengths: Q's, which stays, then each run of KV heads. Empty if all stays."""
        match, kv = _KV_TENSOR.fullmatch(name), self.old.kv_heads * self.old.head_dim
        if not match:
            return []
        if match[2] == "k_norm":
            return [0, self.old.kv_heads] if len(shape) == 2 else [0, kv] * self.wide_norm
        return [self.old.query_heads * self.old.head_dim, kv, kv] if match[2] == "qkv_proj" else [0, kv]

    def apply(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if not (lengths := self.pieces(name, tensor.shape)):
            return tensor
        is_scale = "norm" in name  # which has no random start to go back to
        method = "mean" if is_scale and self.method == "random" else self.method
        generator = torch.Generator().manual_seed(crc32(name.encode()))
        kept, *runs = tensor.split(lengths)
        return torch.cat(
            [kept, *(regroup(run, self.old.kv_heads, self.groups, method, generator) for run in runs)]
        )


def _check_tensors(folder: Path, change: _Change, layers: int) -> int:
    """Check that every layer's K and V are what the config says. Returns the new checkpoint's bytes."""
    size, found = 0, 0
    for shard in shards(folder):
        with reading(shard), _opened(shard) as file:
            for name, entry in header(shard).items():
                shape, (start, end) = file.get_slice(name).get_shape(), entry["data_offsets"]
                size += end - start
                if lengths := change.pieces(name, shape):
                    if entry["dtype"] not in ("BF16", "F16", "F32", "F64"):
                        raise InputError(
                            f"{name} is quantised ({entry['dtype']}); convert the 16-bit checkpoint."
                        )
                    if shape[:1] != [sum(lengths)]:
                        raise InputError(
                            f"{name} has the shape {shape}, which does not agree with config.json."
                        )
                    head_bytes = (end - start) // shape[0] * sum(lengths[1:]) // change.old.kv_heads
                    size += head_bytes * (change.groups - change.old.kv_heads)
                    found += name.endswith(("qkv_proj.weight", "k_proj.weight"))
    if found != layers:
        raise InputError(
            f"{folder} has K projections for {found} of its {layers} layers; is it a whole checkpoint?"
        )
    return size


def _opened(shard: Path) -> Any:
    try:
        return safe_open(shard, "pt")
    except SafetensorError as error:
        raise InputError(f"the file is cut short or corrupt ({error}); download it again.") from None


def _convert_shard(source: Path, target: Path, change: _Change) -> dict[str, int]:
    """Returns each tensor's new bytes."""
    with _opened(source) as file:
        tensors = {name: change.apply(name, file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        save_file(tensors, target, {"format": "pt"})
    return {name: tensor.nbytes for name, tensor in tensors.items()}
