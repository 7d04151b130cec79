"""A checkpoint's own transformers model, with the weights of only one layer in memory at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
import transformers
from accelerate import init_empty_weights
from safetensors import safe_open
from torch import Tensor

from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints.text import check_vocabulary
from gqa_calc.errors import InputError

Weights = dict[str, Tensor]
# Checkpoints keep each expert apart, under either set of names, and transformers stacks them.
_EXPERT_PARTS = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
_MIXTRAL_NAMES = {
    ".block_sparse_moe.": ".mlp.",
    ".w1.": ".gate_proj.",
    ".w3.": ".up_proj.",
    ".w2.": ".down_proj.",
}
_PREFIX = re.compile(r"^((language_model|text_model|model)\.)*")


@dataclass
class Batch:
    """Rows of tokens on their way through a model."""

    hidden: Tensor  # [rows, tokens, width]
    arguments: list[dict[str, Any]]  # what else each layer takes: its mask and its rotation


class Network:
    """The text model that `config` describes. `attention(layer)` may give weights in place of the stored."""

    def __init__(self, folder: Path, config: Any, attention: Callable[[int], Weights] = lambda layer: {}):
        self.folder, self.config, self.attention = folder, config, attention
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._stored = {_plain(name): (file, name) for name, file in folders.tensor_files(folder).items()}
        with init_empty_weights(include_buffers=False):
            self.model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, experts_implementation="eager"
            )
        self.model.eval().requires_grad_(False)
        self.layers = list(self.model.model.layers)
        self._empty = [layer.state_dict() for layer in self.layers]
        with self._reader() as read:
            is_16_bit = read("embed_tokens.weight").itemsize == 2
        self._dtype = torch.bfloat16 if is_16_bit and _has_fast_bfloat16(self.device) else torch.float32
        self._load_ends()
        self._forwards = [layer.forward for layer in self.layers]
        self._run_layer: Callable[..., Tensor] = self._stream
        for index, layer in enumerate(self.layers):
            layer.forward = partial(self._dispatch, index)

    def autocast(self) -> AbstractContextManager[Any]:
        """Products are taken in 16 bits where that is faster, and the residual stream stays in 32."""
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16, cache_enabled=False
        )

    @contextmanager
    def loaded(self, index: int, attention: Weights | None = None) -> Iterator[Callable[..., Tensor]]:
        """Hold a layer's weights, and yield its forward function."""
        empty, prefix = self._empty[index], f"layers.{index}."
        weights = {
            f"self_attn.{name}": tensor for name, tensor in (attention or self.attention(index)).items()
        }
        with self._reader() as read:
            weights |= {
                name: self._weight(read, prefix + name, empty[name]) for name in empty.keys() - weights
            }
        self._assign(self.layers[index], weights)
        try:
            yield self._forwards[index]
        finally:
            self._assign(self.layers[index], empty)

    def check_weights(self) -> None:
        """Name what is lacking or misshapen before any work is done."""
        for index in range(len(self.layers)):
            with self.loaded(index):
                pass

    def stored_attention(self, index: int) -> Weights:
        names = self.layers[index].self_attn.state_dict()
        with self._reader() as read:
            return {name: read(f"layers.{index}.self_attn.{name}").to(self.device).float() for name in names}

    def embed(self, rows: Tensor) -> Batch:
        entering, arguments = [], []

        def record(index: int, hidden: Tensor, **others: Any) -> Tensor:
            entering.append(hidden)
            arguments.append(others)
            return hidden

        with self._layers_as(record):
            self.model.model(input_ids=rows.to(self.device), use_cache=False)
        return Batch(entering[0], arguments)

    def advance(self, index: int, batches: list[Batch]) -> None:
        """Take each batch through one layer."""
        with self.loaded(index) as forward, self.autocast():
            for batch in batches:
                batch.hidden = forward(batch.hidden, **batch.arguments[index])

    def logits(self, hidden: Tensor) -> Tensor:
        """The model's predictions, given what leaves its last layer."""
        hidden = hidden.to(self.device)
        with self._layers_as(lambda *args, **kwargs: hidden), self.autocast():
            logits: Tensor = self.model(inputs_embeds=hidden.detach(), use_cache=False).logits
        return logits.float()

    def predictions(self, rows: Tensor) -> Iterator[Tensor]:
        """Each row's logits."""
        batches = [self.embed(row) for row in rows.split(1)]
        for index in range(len(self.layers)):
            self.advance(index, batches)
        return (self.logits(batch.hidden)[0] for batch in batches)

    def loss(self, rows: Tensor) -> float:
        """Mean cross-entropy in nats a token. Perplexity is e to this power."""
        pairs = zip(self.predictions(rows), rows.long().to(self.device), strict=True)
        return fmean(float(torch.nn.functional.cross_entropy(logits[:-1], row[1:])) for logits, row in pairs)

    def _dispatch(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        return self._run_layer(index, *args, **kwargs)

    def _stream(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        with self.loaded(index) as forward:
            return forward(*args, **kwargs)

    @contextmanager
    def _layers_as(self, stand_in: Callable[..., Tensor]) -> Iterator[None]:
        self._run_layer = stand_in
        try:
            yield
        finally:
            self._run_layer = self._stream

    def _load_ends(self) -> None:
        """The embedding, the last norm and the head stay in memory."""
        ends = {name: like for name, like in self.model.state_dict().items() if ".layers." not in name}
        if self.config.tie_word_embeddings and "lm_head.weight" not in self._stored:
            del ends["lm_head.weight"]
        with self._reader() as read:
            weights = {name: self._weight(read, _plain(name), like) for name, like in ends.items()}
        weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])
        self._assign(self.model, weights)
        self.model.model.embed_tokens.register_forward_pre_hook(
            lambda module, args: check_vocabulary(args[0], module.num_embeddings, self.folder)
        )
        self.model.model.embed_tokens.register_forward_hook(lambda module, args, output: output.float())
        for module in self.model.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(self.device))

    def _assign(self, module: torch.nn.Module, weights: Weights) -> None:
        """As load_state_dict(assign=True), but far cheaper, and gradients reach `weights`."""
        for path, tensor in weights.items():
            owner, _, name = path.rpartition(".")
            placed: Any = tensor if tensor.is_meta else tensor.to(self.device)
            module.get_submodule(owner)._parameters[name] = placed

    def _weight(self, read: Callable[[str], Tensor], name: str, like: Tensor) -> Tensor:
        stem, _, last = name.rpartition(".")
        if last in _EXPERT_PARTS and name not in self._stored:
            experts = [
                [f"{stem}.{n}.{part}.weight" for part in _EXPERT_PARTS[last]] for n in range(len(like))
            ]
            tensor = torch.stack([torch.cat([read(part) for part in parts]) for parts in experts])
        else:
            tensor = read(name)
        if tensor.shape != like.shape:
            raise InputError(
                f"{name} has the shape {list(tensor.shape)}, which does not agree with config.json."
            )
        return tensor.to(torch.float32 if "norm" in name else self._dtype)

    @contextmanager
    def _reader(self) -> Iterator[Callable[[str], Tensor]]:
        """Files are opened anew for each layer, since what was read stays mapped while they are open."""
        with ExitStack() as stack:
            opened = cache(lambda file: stack.enter_context(safe_open(file, "pt")))

            def read(name: str) -> Tensor:
                if name not in self._stored:
                    raise folders.lacking(self.folder, name)
                file, stored_name = self._stored[name]
                tensor: Tensor = opened(file).get_tensor(stored_name)
                return tensor

            yield read


class Call(NamedTuple):
    given: Tensor
    returned: Any


@contextmanager
def recording(module: torch.nn.Module) -> Iterator[list[Call]]:
    calls: list[Call] = []

    def record(module: object, args: tuple[Tensor, ...], kwargs: dict[str, Any], output: Any) -> None:
        calls.append(Call(args[0] if args else kwargs["hidden_states"], output))

    with module.register_forward_hook(record, with_kwargs=True):
        yield calls


def check_predicts_tokens(folder: Path, config: dict[str, Any]) -> None:
    """With tied embeddings a classifier lacks no weights, and would pass for a language model."""
    for name in map(str, config.get("architectures") or []):
        if name.endswith(("Classification", "QuestionAnswering")):
            raise InputError(
                f"{folder} is a {name}, which has no lm_head to predict text with."
                " Only convert --method mean, first or random, without --text, can take it."
            )


def _plain(name: str) -> str:
    """A tensor's name within the text model, whatever wraps that."""
    for old, new in _MIXTRAL_NAMES.items():
        name = name.replace(old, new)
    return _PREFIX.sub("", name)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
