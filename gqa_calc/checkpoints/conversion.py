"""A checkpoint with another number of KV groups."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from math import exp
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from gqa_calc.api import cache_size
from gqa_calc.checkpoints import fitting, folders, pooling, rewriting, writing
from gqa_calc.checkpoints import text as texts
from gqa_calc.checkpoints.calibration import Calibration
from gqa_calc.checkpoints.network import Network, check_predicts_tokens
from gqa_calc.checkpoints.unfinished import Unfinished, digest
from gqa_calc.errors import InputError, either, quoted
from gqa_calc.layers import Latent
from gqa_calc.model import Model
from gqa_calc.options import listed, one_count, one_length, option
from gqa_calc.sources import Source
from gqa_calc.sources.config import from_config, text_keys
from gqa_calc.sources.config.values import defaults
from gqa_calc.sources.files import reading, user_path
from gqa_calc.units import Count

METHODS = ("fit", *pooling.METHODS)
# For each of these, tests check that raising g, and merging redundant heads, keep the real model's logits.
FAMILIES = (
    "cohere", "cohere2", "gemma", "gemma2", "gemma3_text", "glm4", "granite", "llama", "ministral", "mistral",
    "mixtral", "olmo2", "olmo3", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3",
    "starcoder2",
)  # fmt: skip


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
    text_tokens: int | None = None  # held out for the perplexities
    fitted_text_tokens: int | None = None
    fitted_own_tokens: int | None = None  # which the source wrote
    prompt: str | None = None
    sample_before: str | None = None
    sample_after: str | None = None


def convert(
    source: Source,
    target: Source,
    groups: Count,
    *,
    method: str = "fit",
    text: Source | Iterable[Source] | None = None,
    tokens: Count | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> Conversion:
    """Write `source` with `groups` KV heads as the new folder `target`.

    `text` is one file or several: `fit` calibrates on `tokens` tokens of them and of the source's own
    writing, and every method is measured on a part of them. Until a fit ends, its work is in
    TARGET.partial, from which the same call resumes.
    """
    if method not in METHODS:
        raise InputError(f"--method {quoted(method)} is not {either(METHODS)}.")
    with option("groups"):
        groups = one_count(groups)
    files = [] if text is None else [user_path(each) for each in listed(text)]
    if tokens is None:
        tokens = fitting.TOKENS_WITH_TEXT if files else fitting.TOKENS_WITHOUT
    with option("tokens"):
        if (tokens := one_length(tokens)) < fitting.FEWEST_TOKENS:
            raise InputError(f"{tokens:,} is too few to fit on; give at least {fitting.FEWEST_TOKENS:,}.")
    target, (place, values) = user_path(target), folders.find(source)
    folders.check_target(target, place)
    with reading(source):
        model = _convertible(values, str(source))
    changed, old, seq = model.with_groups(groups), model.attention[0], model.max_seq or 4096
    if groups == old.kv_heads:
        raise InputError(f"{source} has {groups} KV groups already; choose another --groups.")
    if method == "fit" and groups % old.kv_heads == 0:
        method = "mean"  # of one head, so it is copied

    folder = folders.with_weights(place)
    change = rewriting.Change(old, groups, wide_norm=model.family in ("olmo2", "olmo3"))
    size = rewriting.check_tensors(folder, change, len(model.layers))
    folders.check_space(target, size)
    config = deepcopy(values)
    (config.get("text_config") or config)["num_key_value_heads"] = groups
    before, after = (cache_size(each, seq).kv_bytes for each in (model, changed))
    done = Conversion(str(target), method, old.kv_heads, groups, seq, before, after)
    job = _Job(folder, target, values, config, size, progress)
    if method == "fit":
        return job.fit(done, files, tokens)
    return job.pool(done, files, tokens, partial(change.pooled, method))


class _Job(NamedTuple):
    folder: Path
    target: Path
    old_config: dict[str, Any]
    new_config: dict[str, Any]
    size_bytes: int
    progress: Callable[[float], object]

    def pool(
        self,
        done: Conversion,
        files: list[Path],
        tokens: int,
        pooled: Callable[[str, torch.Tensor], torch.Tensor],
    ) -> Conversion:
        if files:
            source = self._network()
            calibration = Calibration(source, files, tokens)
        with folders.creating(self.target) as draft:
            rewriting.write_checkpoint(self.folder, draft, self.new_config, pooled, self.progress)
            if files:
                done = self._compared(done, source, draft, calibration.tokenizer, calibration.held_out)
        return done

    def fit(self, done: Conversion, files: list[Path], tokens: int) -> Conversion:
        source = self._network()
        calibration = Calibration(source, files, tokens)
        run = {"source": digest(self.folder), "groups": done.groups_after, "tokens": tokens}
        with Unfinished(self.target, run | {"text": calibration.digest()}) as work:
            fit = fitting.Fit(source, _text_config(self.new_config), calibration, work, self.progress)
            if not work.has_saves:
                folders.check_space(self.target, self.size_bytes + fit.work_bytes)
            held_out = fit.run()
            with folders.creating(self.target) as draft:
                fitted = partial(rewriting.fitted, fit.weights)
                rewriting.write_checkpoint(self.folder, draft, self.new_config, fitted, lambda share: None)
                done = self._compared(done, source, draft, calibration.tokenizer, held_out)
        return done._replace(
            fitted_text_tokens=calibration.text.numel(), fitted_own_tokens=calibration.own_tokens
        )

    def _network(self) -> Network:
        texts.quiet()
        check_predicts_tokens(self.folder, self.old_config)
        network = Network(self.folder, _text_config(self.old_config))
        network.check_weights()
        return network

    def _compared(
        self, done: Conversion, source: Network, draft: Path, tokenizer: Any, rows: torch.Tensor
    ) -> Conversion:
        result = Network(draft, _text_config(self.new_config))
        return done._replace(
            perplexity_before=exp(source.loss(rows)),
            perplexity_after=exp(result.loss(rows)),
            text_tokens=rows.numel(),
            prompt=writing.sample_prompt(tokenizer),
            sample_before=writing.sample(source, tokenizer),
            sample_after=writing.sample(result, tokenizer),
        )


def _text_config(values: dict[str, Any]) -> Any:
    try:
        return transformers.AutoConfig.for_model(**deepcopy(values)).get_text_config()
    except Exception as error:  # transformers refuses a config in many ways
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"transformers cannot run this model ({reason}); --method mean needs no run."
        ) from None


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
