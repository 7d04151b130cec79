"""Planning against engines' logs (`make accuracy`). The tests hold its bounds."""

import csv
from dataclasses import replace
from pathlib import Path
from statistics import median

from gqa_calc import fit
from gqa_calc.planning.hardware import load_hardware

FOLDER = Path(__file__).parents[1] / "planning"
MIB, GIB = 2**20, 2**30


def rows(name):
    with (FOLDER / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def options(row):
    """The cells that are arguments of `fit`."""
    names = ("engine", "seq", "batch", "tp", "pp", "kv_dtype", "batched_tokens", "weights")
    return {name: row[name] for name in names if row.get(name)}


def server_options(row):
    """A cell such as `tp=8 ep`, as arguments of `fit`."""
    pairs = [word.partition("=") for word in row["options"].split()]
    return {"seq": 8192} | {name: value or True for name, _, value in pairs}


def roomy(gpu):
    """For checks of an allocation or a speed, which must not hang on whether the load fits."""
    return replace(load_hardware(gpu), memory_bytes=2**50)


def vllm_plan(row, **more):
    """The logs are from vLLM 0.19 on H100s."""
    return fit(row["model"], "h100", engine="vllm@0.19", utilization=0.95, **options(row), **more)


def vllm_errors():
    """From the preset alone: each log's relative error in tokens, and its error in the budget in GiB."""
    pairs = [(vllm_plan(row), row) for row in rows("vllm_logs")]
    return (
        [abs(plan.kv_tokens / int(row["kv_tokens"]) - 1) for plan, row in pairs],
        [abs(plan.kv_budget_bytes / GIB - float(row["kv_budget_gib"])) for plan, row in pairs],
    )


def llama_cpp_error_mib(model, row):
    settings = {"engine": "llama.cpp", "kv_budget": "1TiB", "unified": bool(row.get("unified"))}
    plan = fit(model, roomy("h100"), **settings, **options(row))
    return abs(plan.allocated_bytes / MIB - float(row["allocated_mib"]))


def _summary(errors):
    return f"off by a median of {median(errors):.2%} and at worst {max(errors):.1%}"


def main():
    tokens, budgets = vllm_errors()
    print(f"vLLM, {len(tokens)} logs: tokens {_summary(tokens)}; worst budget {max(budgets):.2f} GiB out")
    sizes = [llama_cpp_error_mib(row["model"], row) for row in rows("llama_cpp_logs")]
    print(f"llama.cpp, {len(sizes)} logs: off by {max(sizes):.3f} MiB at most")


if __name__ == "__main__":
    main()
