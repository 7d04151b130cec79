"""How long the commands and the API take, and in how much memory (`make benchmark`, a few minutes, Linux)."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import gqa_calc

COMMAND = str(Path(sys.executable).with_name("gqa-calc"))
EXAMPLE = "llama2-70b --seq 4096"
MILLION_ROWS = "llama2-70b --seq 1..1000:1 --batch 1..143:1"
IMPORTS = {
    "bare import": "import typer, rich, pydantic, yaml",
    # typer loads most of pydantic to parse any option, and rich loads on first use
    "empty app": """import typer, yaml, rich.console, rich.table
def main(seq: int = 1): rich.console.Console().print(rich.table.Table("a"))
typer.run(main)""",
}
SHARDS, SHARD_MIB = 12, 512


def run(line):
    """Seconds and peak MiB of a command line, or of Python code."""
    command = [sys.executable, "-c", line] if line.startswith("import") else [COMMAND, *line.split()]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_a_process(function):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    code = f"from tests.benchmarks.commands import {function.__name__} as f; print(f())"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


def write_large_gguf():
    from tests.ggufs import write_gguf

    tensors = {f"blk.{index // 10}.part{index % 10}.weight": (32,) for index in range(400)}
    write_gguf("model.gguf", "qwen3", tensors=tensors, tokens=[f"token{n}" for n in range(152_000)])


def write_ready_made_rows():
    rows = gqa_calc.sweep("llama2-70b", seq="1..1000:1", batch="1..143:1")
    with Path("bare.csv").open("w", newline="") as file:
        return timed(lambda: csv.writer(file).writerows(rows))


def write_large_checkpoint():
    """A Llama of 32 heads with one layer in each shard."""
    import torch
    from safetensors.torch import save_file

    Path("large").mkdir()
    weight_map, rows = {}, SHARD_MIB * 2**20 // (2 * 4096) - 2 * 4096
    for layer in range(SHARDS):
        shapes = {"self_attn.k_proj": 4096, "self_attn.v_proj": 4096, "mlp.up_proj": rows}
        tensors = {
            f"model.layers.{layer}.{n}.weight": torch.ones(r, 4096).bfloat16() for n, r in shapes.items()
        }
        save_file(tensors, f"large/model-{layer}.safetensors")
        weight_map |= dict.fromkeys(tensors, f"model-{layer}.safetensors")
    Path("large/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    config = {
        "model_type": "llama",
        "num_hidden_layers": SHARDS,
        "hidden_size": 4096,
        "num_attention_heads": 32,
    }
    Path("large/config.json").write_text(json.dumps(config))


def start_up():
    in_a_process(write_large_gguf)
    lines = IMPORTS | {
        "the example": EXAMPLE,
        "fit": "fit llama3-70b --gpu h100 --seq 8k --batch 32 --tp auto --engine vllm",
        "fit, many layouts": "fit deepseek-v3 --gpu h200 --seq 100k --batch 64 --tp auto --engine vllm",
        "fit, 16 types": "fit qwen3-30b-a3b --gpu rtx-3060-12gb --ram 32GiB --seq 32k --weights auto",
        "fit, this machine": "fit qwen3-8b --weights Q4_K_M --seq 8k",
        "plan": "plan llama3.3-70b --gpu h100,h200 --rate 20 --input 2k --output 500 --ttft 1s --tpot 33ms",
        "a GGUF of 152,000 tokens": "model.gguf --seq 4096",
        "list": "list",
        "show": "show gemma3-27b",
    }
    rounds = [[run(line)[0] for line in lines.values()] for _ in range(31)]
    seconds = dict(zip(lines, map(median, zip(*rounds, strict=True)), strict=True))
    for name, each in seconds.items():
        ratios = ", ".join(f"{each / seconds[base]:.2f}× {base}" for base in (*IMPORTS, "the example"))
        print(f"{name:26}{each * 1e3:5.0f} ms  {ratios}")


def exports():
    bare = median(float(in_a_process(write_ready_made_rows)) for _ in range(3))
    seconds, mib = sorted(run(f"{MILLION_ROWS} --csv big.csv") for _ in range(3))[1]
    print(f"1,001,000 rows of CSV: {seconds:.2f} s, {seconds / bare:.2f}× csv.writer, {mib:.0f} MiB")
    for options in ("--json", "--gpu h100 --csv big.csv", "--gpu h100 --tp auto --engine vllm --csv big.csv"):
        for lengths in (100, 1000):
            seconds, mib = run(f"llama2-70b --seq 1..{lengths}:1 --batch 1..143:1 {options}")
            print(f"{lengths * 143 * 7:,} rows, {options}: {seconds:.2f} s, {mib:.0f} MiB")
    seconds, mib = run("gemma3-27b --seq 1..100000:1 --groups native --gpu h100 --engine vllm --csv big.csv")
    print(f"100,000 lengths of a hybrid model, --gpu h100 --engine vllm: {seconds:.2f} s, {mib:.0f} MiB")


def conversion():
    in_a_process(write_large_checkpoint)
    _, libraries = run("import gqa_calc.checkpoints")
    seconds, mib = run("convert large grouped --groups 8 --method mean")
    size = f"{SHARDS} shards of {SHARD_MIB} MiB"
    print(f"convert, {size}: {seconds:.1f} s, {mib:.0f} MiB, of which {libraries:.0f} are the libraries")


def api():
    model = gqa_calc.load_model("llama2-70b")
    calls = {
        "load_model": lambda: gqa_calc.load_model("llama2-70b"),
        "cache_size": lambda: gqa_calc.cache_size(model, 4096),
        "fit": lambda: gqa_calc.fit(model, "h100", tp="auto", engine="vllm"),
        "plan": lambda: gqa_calc.plan(model, "h100", rate=20, input=1000, output=300, tpot="33ms"),
        "sweep, 7,000 rows": lambda: gqa_calc.sweep(model, seq="1..1000:1"),
        "sweep, 70,000 rows": lambda: gqa_calc.sweep(model, seq="1..10000:1"),
    }
    for name, call in calls.items():
        print(f"{name}: {median(timed(call) for _ in range(9)) * 1e3:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in (start_up, exports, conversion, api):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
