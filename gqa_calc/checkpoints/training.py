"""Uptraining: a little more pre-training after a conversion, with transformers' Trainer."""

import json
import os
import shutil
from collections.abc import Callable
from hashlib import sha256
from math import exp
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from gqa_calc.checkpoints import folders
from gqa_calc.checkpoints import text as texts
from gqa_calc.errors import InputError
from gqa_calc.options import option
from gqa_calc.sources import Source
from gqa_calc.sources.config import text_keys
from gqa_calc.sources.safetensors import local_tensors
from gqa_calc.units import Count, parse_count

_SAVED_BYTES = 2 * 12 + 4  # a parameter: two saves of float32 weights and Adam's moments, and the result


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


def uptrain(
    source: Source,
    target: Source,
    *,
    text: Source,
    tokens: Count,
    seq: Count | None = None,
    batch: Count = 4,
    learning_rate: float = 1e-4,
    progress: Callable[[float], object] = lambda share: None,
) -> Training | None:
    """Train `source` on `tokens` tokens of `text`, and write the new folder `target`.

    Until it ends, its state is in TARGET.partial, from which the same call resumes. Under torchrun or
    accelerate, `batch` is for each process, and only the first process returns a result.
    """
    target, (place, values) = Path(target).expanduser(), folders.find(source)
    folders.check_target(target, place)
    longest = text_keys(values).optional("max_position_embeddings", "n_positions")
    with option("tokens"):
        tokens = parse_count(tokens)
    with option("batch"):
        batch = parse_count(batch)
    with option("seq"):
        seq = (
            min(texts.DEFAULT_SEQ, longest or texts.DEFAULT_SEQ) if seq is None else parse_count(seq, least=2)
        )
        if longest and seq > longest:
            raise InputError(f"{seq:,} is past the model's maximum; give at most {longest:,}.")
    if not 0 < learning_rate < 1:
        raise InputError(f"--learning-rate {learning_rate:g} must be between 0 and 1, such as 1e-4.")
    if values.get("quantization_config"):
        raise InputError(f"{source} is quantised; train the 16-bit checkpoint, then quantise.")

    texts.quiet()
    folder, processes = folders.with_weights(place), int(os.environ.get("WORLD_SIZE", 1))
    steps = -(-tokens // (seq * batch * processes))
    held_out, rows = _split(folder, Path(text).expanduser(), seq, steps * batch * processes)
    work = target.with_name(target.name + ".partial")
    run = {
        "source": str(folder.resolve()),
        "text": sha256(rows.numpy().tobytes()).hexdigest(),
        "steps": steps,
    }
    run |= {"seq": seq, "batch": batch, "learning_rate": learning_rate, "processes": processes}
    saved = _resume_point(work, run)
    if saved is None:
        folders.check_space(target, _SAVED_BYTES * sum(tensor.values for tensor in local_tensors(folder)))

    trainer = _trainer(folder, rows, work, run, progress)
    is_first = trainer.is_world_process_zero()
    if is_first:
        (work / "run.json").write_text(json.dumps(run), encoding="utf-8")
    before = texts.loss(folder, held_out) if is_first else 0
    trainer.train(resume_from_checkpoint=saved and str(saved))
    trainer.accelerator.end_training()
    if not is_first:
        return None
    with folders.creating(target) as draft:
        stored = transformers.AutoConfig.from_pretrained(folder).dtype
        trainer.model.config.use_cache = text_keys(values).get("use_cache", True)  # Trainer turns it off
        trainer.model.to(stored or torch.float32).save_pretrained(draft)
        folders.copy_companions(folder, draft)
        after = texts.loss(draft, held_out)
        if not after < 100:
            raise InputError(f"Training diverged; remove {work} and try a lower --learning-rate.")
    shutil.rmtree(work)
    seen, resumed_at = steps * batch * processes, _step(saved) if saved else 0
    return Training(
        str(target),
        seen * seq,
        steps,
        resumed_at,
        seen / len(rows),
        held_out.numel(),
        exp(before),
        exp(after),
    )


def _split(folder: Path, text: Path, seq: int, wanted: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The text's first rows are held out: 8,192 tokens, or a tenth of a short text."""
    most = max(texts.EVALUATED_TOKENS // seq, 1)
    rows = texts.read_rows(folder, text, seq, max(wanted + most, 10 * most) * seq)
    if len(rows) < 2:
        raise InputError(
            f"{text} is too short to train on and hold some out; give {2 * seq:,} tokens, or lower --seq."
        )
    count = min(most, max(len(rows) // 10, 1))
    return rows[:count], rows[count:]


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def _resume_point(work: Path, run: dict[str, Any]) -> Path | None:
    """The last whole save of this same run. Trainer writes a save's state file last."""
    record = work / "run.json"
    is_this_run = record.exists() and record.read_text() in (json.dumps(run), "")
    if work.exists() and any(work.iterdir()) and not is_this_run:
        raise InputError(
            f"{work} is from a run with other settings; repeat that command to resume it, or remove it."
        )
    states = work.glob("checkpoint-*/trainer_state.json")
    return max((state.parent for state in states if state.stat().st_size), key=_step, default=None)


def _trainer(
    folder: Path, rows: torch.Tensor, work: Path, run: dict[str, Any], progress: Callable[[float], object]
) -> Any:
    class Report(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            if state.is_world_process_zero:
                progress(state.global_step / state.max_steps)

    def collate(examples: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        return dict.fromkeys(("input_ids", "labels"), torch.stack(examples).long())

    on_cpu = not torch.accelerator.is_available()
    model = texts.load(folder, torch.float32)
    settings = transformers.TrainingArguments(
        output_dir=str(work),
        max_steps=run["steps"],
        per_device_train_batch_size=run["batch"],
        learning_rate=run["learning_rate"],
        warmup_steps=run["steps"] // 10,
        save_steps=min(max(run["steps"] // 10, 5), 500),
        save_total_limit=1,
        use_cpu=on_cpu,
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        ddp_backend="gloo" if on_cpu and run["processes"] > 1 else None,
        ddp_find_unused_parameters=bool(getattr(model.config, "num_experts_per_tok", 0)),
        remove_unused_columns=False,
        disable_tqdm=True,
        logging_strategy="no",
        report_to="none",
    )
    trainer = transformers.Trainer(model, settings, collate, rows, callbacks=[Report()])
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer
