"""Uptraining: a little more pre-training after a conversion, with transformers' Trainer."""

import gc
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from math import exp
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from safetensors import SafetensorError

from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints import text as texts
from gqa_calc.checkpoints.network import check_predicts_tokens
from gqa_calc.checkpoints.unfinished import Unfinished, digest
from gqa_calc.errors import InputError
from gqa_calc.options import one_count, one_length, option
from gqa_calc.sources import Source
from gqa_calc.sources.config import text_keys
from gqa_calc.sources.files import user_path
from gqa_calc.sources.location import Folder
from gqa_calc.sources.safetensors_header import read_tensors
from gqa_calc.units import Count, ceil_div, parse_count

_DEFAULT_SEQ = 512
_HELD_OUT_TOKENS = 8192
_SAVED_BYTES = 2 * 12 + 4  # a parameter: two saves of float32 weights and Adam's moments, and the result
_FAILED_SAVE = re.compile("inline_container|PytorchStreamWriter")  # torch.save raises no OSError


class Training(NamedTuple):
    """What `uptrain` did. The perplexities are on text that it held out."""

    target: str
    tokens: int
    steps: int
    resumed_at_step: int
    passes: float  # over the text
    held_out_tokens: int
    perplexity_before: float
    perplexity_after: float


class _Settings(NamedTuple):
    steps: int
    seq: int
    batch: int
    processes: int
    learning_rate: float

    @property
    def rows(self) -> int:
        return self.steps * self.batch * self.processes


def uptrain(
    source: Source,
    target: Source,
    *,
    text: Source,
    tokens: Count,
    teacher: Source | None = None,
    seq: Count | None = None,
    batch: Count = 4,
    learning_rate: float = 1e-4,
    progress: Callable[[float], object] = lambda share: None,
) -> Training | None:
    """Train `source` on `tokens` tokens of `text`, and write the new folder `target`.

    With a `teacher` it learns that model's predictions, in place of the text's next tokens. Until it ends,
    its state is in TARGET.partial, from which the same call resumes. Under torchrun or accelerate, `batch`
    is for each process, and only the first process returns a result.
    """
    target, (place, values) = user_path(target), folders.find(source)
    folders.check_target(target, place)
    settings = _settings(values, tokens, seq, batch, learning_rate)
    if values.get("quantization_config"):
        raise InputError(f"{source} is quantised; train the 16-bit checkpoint, then quantise.")
    texts.quiet()
    folder = folders.with_weights(place)
    check_predicts_tokens(folder, values)
    tokenizer = texts.load_tokenizer(folder)
    teacher_folder = None if teacher is None else _teacher_folder(teacher, tokenizer, target)
    held_out, rows = _split(tokenizer, user_path(text), settings)
    run = settings._asdict() | {
        "source": digest(folder),
        "teacher": teacher_folder and digest(teacher_folder),
        "text": sha256(rows.numpy().tobytes()).hexdigest(),
    }
    is_first = int(os.environ.get("RANK", 0)) == 0
    with Unfinished(target, run, owned=is_first) as work:
        saved = _last_whole_save(work.path)
        if saved is None:
            parameters = sum(tensor.values for tensor in read_tensors(Folder(folder)))
            folders.check_space(target, _SAVED_BYTES * parameters)
        before = _loss(folder, held_out) if is_first else 0
        model = _train(_trainer(folder, teacher_folder, rows, work.path, settings, progress), saved)
        _leave_process_group()
        if not is_first:
            return None
        with folders.creating(target) as draft:
            stored = transformers.AutoConfig.from_pretrained(folder).dtype
            model.config.use_cache = text_keys(values).get("use_cache", True)  # Trainer turns it off
            model.to(stored or torch.float32).save_pretrained(draft)
            folders.copy_companions(folder, draft)
            after = _loss(draft, held_out)
            if not after < 100:
                raise InputError(f"Training diverged; remove {work.path} and try a lower --learning-rate.")
    return Training(
        target=str(target),
        tokens=settings.rows * settings.seq,
        steps=settings.steps,
        resumed_at_step=_step(saved) if saved else 0,
        passes=settings.rows / len(rows),
        held_out_tokens=held_out.numel(),
        perplexity_before=exp(before),
        perplexity_after=exp(after),
    )


def _settings(
    values: dict[str, Any], tokens: Count, seq: Count | None, batch: Count, learning_rate: float
) -> _Settings:
    longest = text_keys(values).optional("max_position_embeddings", "n_positions")
    with option("tokens"):
        tokens = parse_count(tokens)
    with option("batch"):
        batch = one_count(batch)
    with option("seq"):
        seq = (
            min(_DEFAULT_SEQ, longest or _DEFAULT_SEQ)
            if seq is None
            else parse_count(one_length(seq), least=2)
        )
        if longest and seq > longest:
            raise InputError(f"{seq:,} is past the model's maximum; give at most {longest:,}.")
    if not 0 < learning_rate < 1:
        raise InputError(f"--learning-rate {learning_rate:g} must be between 0 and 1, such as 1e-4.")
    processes = int(os.environ.get("WORLD_SIZE", 1))
    return _Settings(ceil_div(tokens, seq * batch * processes), seq, batch, processes, learning_rate)


def _teacher_folder(teacher: Source, tokenizer: Any, target: Path) -> Path:
    with option("teacher"):
        place, values = folders.find(teacher)
        folders.check_target(target, place)
        folder = folders.with_weights(place)
        check_predicts_tokens(folder, values)
        if texts.load_tokenizer(folder).get_vocab() != tokenizer.get_vocab():
            raise InputError(f"{teacher} has another tokenizer; give the model that was converted.")
    return folder


def _split(tokenizer: Any, text: Path, settings: _Settings) -> tuple[torch.Tensor, torch.Tensor]:
    """The text's first rows are held out: 8,192 tokens, or a tenth of a short text."""
    seq = settings.seq
    most = max(_HELD_OUT_TOKENS // seq, 1)
    rows = texts.first_rows(tokenizer, text, seq, max(settings.rows + most, 10 * most))
    if len(rows) < 2:
        raise InputError(
            f"{text} is too short to train on and hold some out; give {2 * seq:,} tokens, or lower --seq."
        )
    count = min(most, max(len(rows) // 10, 1))
    return rows[:count], rows[count:]


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def _last_whole_save(work: Path) -> Path | None:
    """Trainer writes a save's state file last."""
    for save in sorted(work.glob("checkpoint-*"), key=_step, reverse=True):
        with suppress(OSError, ValueError):
            json.loads((save / "trainer_state.json").read_bytes())
            return save
    return None


def _load(folder: Path, rows: torch.Tensor, dtype: torch.dtype | str) -> Any:
    """A whole model, which has all its weights and knows every token in `rows`."""
    try:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"transformers cannot load {folder} as a causal language model: {str(error).splitlines()[0]}"
        ) from None
    if report["missing_keys"]:
        raise folders.lacking(folder, min(report["missing_keys"]))
    texts.check_vocabulary(rows, model.get_input_embeddings().num_embeddings, folder)
    return model


def _for_inference(folder: Path, rows: torch.Tensor) -> Any:
    return _load(folder, rows, "auto" if torch.accelerator.is_available() else torch.float32).eval()


def _loss(folder: Path, rows: torch.Tensor) -> float:
    device = torch.accelerator.current_accelerator(check_available=True)
    model = _for_inference(folder, rows).to(device)
    with torch.no_grad():
        losses = [
            model(input_ids=row, labels=row, use_cache=False).loss for row in rows.long().to(device).split(1)
        ]
    return float(torch.stack(losses).float().mean())


class _Trainer(transformers.Trainer):  # type: ignore[misc]
    teacher: Any = None

    def compute_loss(self, model: Any, inputs: dict[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        if self.teacher is None:
            return super().compute_loss(model, inputs, *args, **kwargs)
        logits = model(input_ids=inputs["input_ids"], use_cache=False).logits.float()
        with torch.no_grad():
            taught = self.teacher(input_ids=inputs["input_ids"], use_cache=False).logits.float()
        shared = min(logits.shape[-1], taught.shape[-1])  # one tokenizer, but perhaps padded differently
        return torch.nn.functional.cross_entropy(
            logits[..., :shared].flatten(0, 1), taught[..., :shared].softmax(-1).flatten(0, 1)
        )


def _trainer(
    folder: Path,
    teacher: Path | None,
    rows: torch.Tensor,
    work: Path,
    settings: _Settings,
    progress: Callable[[float], object],
) -> Any:
    class Report(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            if state.is_world_process_zero:
                progress(state.global_step / state.max_steps)

    def collate(examples: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        return dict.fromkeys(("input_ids", "labels"), torch.stack(examples).long())

    on_cpu = not torch.accelerator.is_available()
    model = _load(folder, rows, torch.float32)
    arguments = transformers.TrainingArguments(
        output_dir=str(work),
        max_steps=settings.steps,
        per_device_train_batch_size=settings.batch,
        learning_rate=settings.learning_rate,
        warmup_steps=settings.steps // 10,
        save_steps=min(max(settings.steps // 10, 5), 500),
        save_total_limit=1,
        use_cpu=on_cpu,
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        ddp_backend="gloo" if on_cpu and settings.processes > 1 else None,
        ddp_find_unused_parameters=bool(getattr(model.config, "num_experts_per_tok", 0)),
        remove_unused_columns=False,
        disable_tqdm=True,
        logging_strategy="no",
        report_to="none",
    )
    trainer = _Trainer(model, arguments, collate, rows, callbacks=[Report()])
    trainer.remove_callback(transformers.PrinterCallback)
    if teacher:
        trainer.teacher = _for_inference(teacher, rows).to(arguments.device)
    return trainer


def _train(trainer: Any, saved: Path | None) -> Any:
    try:
        trainer.train(resume_from_checkpoint=saved and str(saved))
    except RuntimeError as error:
        if _FAILED_SAVE.search(str(error)):
            raise OSError("a save was cut short") from error
        raise
    return trainer.model


def _leave_process_group() -> None:
    """The trainer must be gone first, or its DistributedDataParallel becomes the group's last owner.

    That would end the group with the GIL held, and wait for a gloo thread that is waiting for the GIL.
    """
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        gc.collect()
        torch.distributed.destroy_process_group()
