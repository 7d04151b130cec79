"""Give our launch lines to the real engines on a CPU, and record their answers for the tests.

    make oracle-vllm oracle-sglang [CONFIGS=FOLDER]

Each preset's config.json comes from the hub, or from FOLDER/PRESET/. Where gqa-calc refuses a case, the
engine gets the plainest line for it, to show that it fails too.
"""

import csv
import multiprocessing
import os
import sys
from bisect import bisect_left
from importlib import import_module
from itertools import groupby
from pathlib import Path

from gqa_calc import InputError, fit, load_model
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.sources.hub import SITE
from tests.oracles.accuracy import FOLDER, rows, server_options

BUDGET = 20 * 2**30
ANSWER_FIELDS = (
    "kv_tokens",
    "concurrency",
    "weights_bytes",
    "batched_tokens",
    "max_sequences",
    "largest_batch",
    "fraction",
)


def config_folder(preset):
    if given := os.environ.get("CONFIGS"):
        return Path(given, preset)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(load_model(preset).source.removeprefix(SITE), "config.json")).parent


def plain_line(engine, options):
    tp, dtype = options.get("tp", 1), options.get("kv_dtype", "auto").replace("bf16", "bfloat16")
    if engine == "sglang":
        drafting = " --speculative-algorithm EAGLE" if "mtp" in options else ""
        skipping = " --language-model-only" if "text_only" in options else ""
        layout = f"--tp-size {tp} --pp-size {options.get('pp', 1)}"
        return f"python -m sglang.launch_server --model-path MODEL {layout}{drafting}{skipping}"
    nodes = f" --nnodes {int(tp) // 8}" if int(tp) > 8 else ""
    dtype = {"int8": "int8_per_token_head"}.get(dtype, dtype)
    return f"vllm serve MODEL --max-model-len 4096 -tp {tp} --kv-cache-dtype {dtype}{nodes}"


def ask_vllm(dry_run, line, options):
    from vllm.v1.core.kv_cache_utils import get_kv_cache_capacity

    config, planned, weights = dry_run.start(line, BUDGET)
    tokens, concurrency = get_kv_cache_capacity(config, planned)
    limits, largest = config.scheduler_config, None
    if (
        planned.has_mamba_layers
        and limits.max_num_seqs > planned.num_blocks
        and not config.model_config.enforce_eager
    ):
        raise ValueError(
            "max_num_seqs exceeds available Mamba cache blocks"
        )  # as capturing graphs would find
    if options.get("scheduled"):
        seq = config.model_config.max_model_len
        batches = range(1, 4 * int(concurrency))
        largest = bisect_left(
            batches, True, key=lambda batch: not dry_run.runs_together(config, planned, batch, seq)
        )
    return (
        tokens,
        round(concurrency, 4),
        max(weights),
        limits.max_num_batched_tokens,
        limits.max_num_seqs,
        largest,
    )


def ask_sglang(dry_run, line, options):
    _, _, pools = dry_run.start(line, BUDGET)
    words = line.split()
    at = words.index("--mem-fraction-static")
    own, _, _ = dry_run.start(" ".join(words[:at] + words[at + 2 :]), BUDGET)
    return (
        pools.max_total_num_tokens,
        None,
        None,
        None,
        pools.max_running_requests,
        None,
        round(own.mem_fraction_static, 3),
    )


def record(engine, gpu, cases):
    """One process takes one GPU, since the engines keep what they first learn of it."""
    dry_run = import_module(f"tests.oracles.{engine}_dry_run")
    dry_run.use(load_hardware(gpu))
    for case in cases:
        options = server_options(case)
        try:
            line = fit(case["model"], gpu, engine=engine, kv_budget=BUDGET, **options).command
        except InputError:
            line = plain_line(engine, options)
        name = load_model(case["model"]).source.removeprefix(SITE)
        local = line.replace(name, "MODEL").replace("MODEL", str(config_folder(case["model"])))
        ask = {"vllm": ask_vllm, "sglang": ask_sglang}[engine]
        try:
            answer = ask(dry_run, local.replace("HEAD_IP", "127.0.0.1"), options | case)
            case |= {"line": line, "error": "", **dict(zip(ANSWER_FIELDS, answer, strict=False))}
        except (Exception, SystemExit) as error:
            case |= {"line": line, "error": type(error).__name__, **dict.fromkeys(ANSWER_FIELDS)}
            print(gpu, line, " ".join(str(error).split())[:200], sep="\n  ", flush=True)
    return cases


def main(engine):
    """The table's first four columns are the cases. Add a row there, and this fills it in."""
    cases, recorded = sorted(rows(f"{engine}_lines"), key=lambda case: case["gpu"]), []
    for gpu, own in groupby(cases, key=lambda case: case["gpu"]):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            recorded += pool.apply(record, (engine, gpu, list(own)))
    with (FOLDER / f"{engine}_lines.csv").open("w", newline="") as file:
        writer = csv.DictWriter(
            file,
            ["model", "gpu", "options", "scheduled", "error", *ANSWER_FIELDS, "line"],
            lineterminator="\n",
        )
        writer.writeheader()
        writer.writerows(recorded)


if __name__ == "__main__":
    main(sys.argv[1])
