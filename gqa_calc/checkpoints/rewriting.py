"""Writing a checkpoint with another number of KV heads, one shard at a time."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints.pooling import regroup
from gqa_calc.errors import InputError
from gqa_calc.layers import Heads
from gqa_calc.sources.files import reading
from gqa_calc.sources.safetensors_header import INDEX, SINGLE, header, shards

_ATTENTION_TENSOR = re.compile(r"(?!.*vis)(?:.*\.)?layers\.(?P<layer>\d+)\.self_attn\.(?P<name>.*)")
Fitted = Callable[[int], dict[str, torch.Tensor]]  # a layer's new attention weights, by name


class Change(NamedTuple):
    old: Heads
    groups: int
    wide_norm: bool  # K's norm spans all heads, where most models share one head's norm among them

    def pieces(self, name: str, shape: Sequence[int]) -> list[int]:
        """The first axis as lengths: Q's, which stays, then each run of KV heads. Empty if all stays."""
        found, kv = _ATTENTION_TENSOR.fullmatch(name), self.old.kv_heads * self.old.head_dim
        match found and found["name"].removesuffix(".weight").removesuffix(".bias"):
            case "k_proj" | "v_proj":
                return [0, kv]
            case "qkv_proj":
                return [self.old.query_heads * self.old.head_dim, kv, kv]
            case "k_norm" if len(shape) == 2:
                return [0, self.old.kv_heads]
            case "k_norm" if self.wide_norm:
                return [0, kv]
        return []

    def pooled(self, method: str, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if not (lengths := self.pieces(name, tensor.shape)):
            return tensor
        if method == "random" and "norm" in name:  # a scale has no random start to go back to
            method = "mean"
        generator = torch.Generator().manual_seed(crc32(name.encode()))
        kept, *runs = tensor.split(lengths)
        return torch.cat(
            [kept, *(regroup(run, self.old.kv_heads, self.groups, method, generator) for run in runs)]
        )


def fitted(weights: Fitted, name: str, tensor: torch.Tensor) -> torch.Tensor:
    if match := _ATTENTION_TENSOR.fullmatch(name):
        return weights(int(match["layer"])).get(match["name"], tensor).to(tensor.dtype, copy=True)
    return tensor


def write_checkpoint(
    source: Path,
    target: Path,
    config: dict[str, Any],
    changed: Callable[[str, torch.Tensor], torch.Tensor],
    progress: Callable[[float], object],
) -> None:
    weight_map: dict[str, str] = {}
    size, files = 0, shards(source)
    for done, shard in enumerate(files, 1):
        with _opened(shard) as file:
            tensors = {name: changed(name, file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
            save_file(tensors, target / shard.name, {"format": "pt"})
        weight_map |= dict.fromkeys(tensors, shard.name)
        size += sum(tensor.nbytes for tensor in tensors.values())
        del tensors
        progress(done / len(files))
    contents = {"config.json": config}
    if files != [source / SINGLE]:
        contents[INDEX] = {"metadata": {"total_size": size}, "weight_map": weight_map}
    for name, content in contents.items():
        (target / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    folders.copy_companions(source, target)


def check_tensors(folder: Path, change: Change, layers: int) -> int:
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
