"""llama.cpp's estimates against public logs and speeds, and the fit of their constants.

python -m tests.oracles.llama_cpp_accuracy
"""

from dataclasses import replace
from functools import cache
from itertools import product
from math import exp, log
from statistics import fmean, median, quantiles
from typing import NamedTuple
from unittest.mock import patch

from gqa_calc.dtypes import parse_cache_type
from gqa_calc.planning import offload
from gqa_calc.planning.deployment import Deployment
from gqa_calc.planning.engines.llama_cpp import LlamaCpp
from gqa_calc.planning.engines.llama_cpp.compute_buffer import Selection
from gqa_calc.planning.engines.llama_cpp.memory import Load, Offload, Split
from gqa_calc.planning.engines.llama_cpp.replica import Placed
from gqa_calc.planning.hardware import Hardware, Machine, load_machine, system_memory
from gqa_calc.planning.placement import Layout
from gqa_calc.planning.speed import Speed
from gqa_calc.sources import load_model
from gqa_calc.sources.gguf_types import resized
from tests.oracles.accuracy import GIB, MIB, rows

DEPTH = 128  # tokens in the cache: the reports are of short generations, whatever context they allocated
WIDE_PRESETS = {
    "deepseek4": "deepseek-v4-flash",
    "glm5-next": "glm-5.3-flash",
    "qwen4exp": "qwen3.8-flash-next",
}
SELECTIONS = [Selection(keys, quarters / 4) for keys in range(0, 2561, 128) for quarters in range(9)]
SLOWDOWNS = [1 + step / 20 for step in range(41)]
EFFICIENCIES = [0.4 + step / 50 for step in range(31)]


def buffer_mib(row):
    gpu = load_machine({"CUDA": "4090", "Metal": "m4-32gb"}[row["backend"]])
    model, dtype = load_model(row["model"]), parse_cache_type(row["kv_dtype"])
    asked = Deployment(model=model, gpu=gpu, weights="q4_k_m", kv_dtype=dtype, unified=bool(row["unified"]))
    memory = LlamaCpp(asked).memory(Layout(pp=int(row["gpus"])), int(row["batched_tokens"]))
    moved = Offload(len(model.layers) if row["experts_on_cpu"] else 0)
    return memory.compute_bytes(int(row["device"]), moved, Load(int(row["seq"]), int(row["batch"]))) / MIB


def buffer_errors(server):
    """Pairs of the logged MiB and the estimate's excess over it."""
    chosen = [row for row in rows("compute_buffers") if row["server"] == server]
    return [(float(row["compute_mib"]), buffer_mib(row) - float(row["compute_mib"])) for row in chosen]


@cache
def _wide_graph(architecture):
    asked = Deployment(
        model=load_model(WIDE_PRESETS[architecture]), gpu=load_machine("4090"), weights="q4_k_m"
    )
    return LlamaCpp(asked).memory(Layout(), 512).graph


def wide_errors(recorded, selection=None):
    """As `buffer_errors`, against llama-fit-params on a CPU."""
    errors = []
    for row in recorded:
        graph, real = _wide_graph(row["architecture"]), float(row["compute_mib"])
        size = replace(graph, selection=selection or graph.selection).buffer_bytes(
            micro_batch=int(row["batched_tokens"]), cells=int(row["seq"]), streams=int(row["batch"])
        )
        errors.append((real, size / MIB - real))
    return errors


def fitted_selection(recorded):
    """Too little counts three times as much as too much."""

    def loss(selection):
        return sum(max(error, -3 * error) / real for real, error in wide_errors(recorded, selection))

    return min(SELECTIONS, key=loss)


def wide_errors_left_out():
    """Each length is left out of the fit in turn."""
    errors, recorded = [], rows("llama_cpp_wide")
    for architecture, seq in product(WIDE_PRESETS, {row["seq"] for row in recorded}):
        own = [row for row in recorded if row["architecture"] == architecture]
        selection = fitted_selection([row for row in own if row["seq"] != seq])
        errors += wide_errors([row for row in own if row["seq"] == seq], selection)
    return errors


def is_near(logged, error):
    return abs(error) <= max(100, 0.15 * logged)


class Run(NamedTuple):
    """A token's seconds: the GPUs' alone, the host's at its rated bandwidth, and as measured."""

    machine: str
    gpu_seconds: float
    host_seconds: float
    seconds: float

    def error(self, slowdown, efficiency):
        return log((self.gpu_seconds * slowdown + self.host_seconds / efficiency) / self.seconds)


def _engine(row):
    host = system_memory(2**50, round(float(row["ram_gb_per_s"]) * 1e9))
    machine = Machine((host,))
    if row["gpu"]:
        gpu = Hardware(name=row["gpu"], memory_bytes=2**50, bytes_per_s=int(row["gpu_gb_per_s"]) * 10**9)
        machine = Machine((gpu,), host)
    model, kind = load_model(row["model"]), row["weights"].lower()
    if row["file_gib"]:
        model, kind = replace(model, weights=resized(model, kind, round(float(row["file_gib"]) * GIB))), None
    else:
        kind = {"f16": "fp16", "ud-q4_k_m": "q4_k_m"}.get(kind, kind)
    dtype = parse_cache_type(row["kv_dtype"] or "f16")
    return LlamaCpp(Deployment(model=model, gpu=machine, weights=kind, kv_dtype=dtype))


def _run(row):
    engine = _engine(row)
    units = len(engine.model.layers) + 1
    on_host = max(units - int(row["gpu_layers"] or units), 0) if row["gpu"] else 0
    split = Split(Offload(min(int(row["cpu_moe_layers"] or 0), units - 1), on_host), (units,))
    margins = {None: 0, 0: 0} if row["gpu"] else {0: 0}
    placed = Placed(engine.memory(Layout(), 512), split, margins, fullest=0, max_sequences=1)

    def seconds(slowdown):
        with patch.multiple(offload, GPU_SLOWDOWN=slowdown, HOST_EFFICIENCY=1):
            return Speed(engine, placed).at(DEPTH)(1)[0]

    return Run(row["machine"], seconds(1) - seconds(0), seconds(0), 1 / float(row["tokens_per_s"]))


@cache
def runs():
    return [_run(row) for row in rows("offload_speeds")]


@cache
def _loss(machine, constants):
    return fmean(abs(run.error(*constants)) for run in runs() if run.machine == machine)


def fitted(left_out=None):
    """Each machine counts once, however many runs it has."""
    machines = {run.machine for run in runs()} - {left_out}
    return min(product(SLOWDOWNS, EFFICIENCIES), key=lambda each: sum(_loss(m, each) for m in machines))


def left_out_ratios():
    """Measured over predicted speed, with constants fitted to the other machines."""
    constants = {machine: fitted(machine) for machine in {run.machine for run in runs()}}
    return [exp(run.error(*constants[run.machine])) for run in runs()]


def median_error(ratios):
    """Twice too much and half as much are both 100% out."""
    return median(max(ratio, 1 / ratio) - 1 for ratio in ratios)


def main():
    for architecture in WIDE_PRESETS:
        own = [row for row in rows("llama_cpp_wide") if row["architecture"] == architecture]
        print(architecture, fitted_selection(own))
    buffers = {f"{server} servers": buffer_errors(server) for server in ("current", "older")}
    for name, errors in (buffers | {"pooled and compressed keys": wide_errors_left_out()}).items():
        near, lowest = sum(is_near(*each) for each in errors), min(error / logged for logged, error in errors)
        typical = median(abs(error) / logged for logged, error in errors)
        print(f"Compute buffers, {name}: {near} of {len(errors)} within 15% or 100 MiB;", end=" ")
        print(f"off by a median of {typical:.1%}, and at most {-lowest:.0%} low")
    ratios, machines = left_out_ratios(), len({run.machine for run in runs()})
    low, *_, high = quantiles(ratios, n=10)
    print("GPU_SLOWDOWN = {:.2f}, HOST_EFFICIENCY = {:.2f}".format(*fitted()))
    print(f"Offloaded speed, {len(ratios)} runs on {machines} machines, each left out of the fit in turn:")
    print(
        f"off by a median of {median_error(ratios):.1%}; 80% are {low:.2f} to {high:.2f} times the estimate"
    )


if __name__ == "__main__":
    main()
