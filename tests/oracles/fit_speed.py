"""Fit the constants of speed and queueing, and give their errors: `python -m tests.oracles.fit_speed`.

It prints what gqa_calc/planning/kernels.py and gqa_calc/serving/ should hold, and the tables of
docs/speed.md. The measurements are other people's:

- planning/attention_kernels.csv: decode attention kernels, from NVIDIA's aiconfigurator tables (Apache-2.0).
- planning/decode_speeds.csv: gpt-fast's README, llama.cpp's benches, and GPU-Benchmarks-on-LLM-Inference.
- serving/runs.csv: closed-loop runs of vLLM and SGLang published by SemiAnalysis (InferenceX), NVIDIA
  (aiconfigurator), Scicom, SGLang's cookbook and CloudRift. About a third do not state their cache type.
"""

import csv
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from gqa_calc import load_model
from gqa_calc.api import plans
from gqa_calc.dtypes import parse_cache_type
from gqa_calc.layers import Attention
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.planning.kernels import COMPILED, LLAMA_CPP, SERVER
from gqa_calc.planning.speed import Speed, attention_seconds
from gqa_calc.serving.benchmark import Run
from gqa_calc.serving.queueing import with_users
from gqa_calc.serving.search import search
from gqa_calc.serving.server import SCHEDULING
from gqa_calc.serving.sizing import Sizing, Targets

TESTS = Path(__file__).parents[1]
_NOT_FROM_SERVERS = ("bandwidth", "batch_slowdown", "attention", "pipelines")
SERVER_FIELDS = [name for name in SERVER._fields if name not in _NOT_FROM_SERVERS]
COMPILED_FIELDS = ["bandwidth", "unpack_ps"]
LLAMA_CPP_FIELDS = ["bandwidth", "layer_us", "unpack_ps", "routing_skew", "batch_slowdown"]
SHAPE_WEIGHT, TTFT_WEIGHT = 2.5, 0.35  # in the fit to servers, against 1 for TPOT and throughput
_DEPLOYMENT = ("source", "model", "weights", "kv_dtype", "gpu", "engine", "version", "tp", "pp", "dp", "ep")
_OPTIONS = (*_DEPLOYMENT[2:6], "tp", "pp", "dp", "input", "output", "spread", "users")

model_named, gpu_named = cache(load_model), cache(load_hardware)


def rows(name):
    with (TESTS / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(table, name):
    return np.array([float(row[name] or "nan") for row in table])


def robust(errors, scale):
    """Residuals whose squares grow linearly past `scale`, so that a bad run does not steer the fit."""
    return np.sign(errors) * np.sqrt(2 * scale * (np.hypot(errors, scale) - scale))


def least_squares(residuals, start):
    """Levenberg and Marquardt's method, over the logarithms of positive constants."""
    point, damping = np.log(start), 1e-3
    now = residuals(np.exp(point))
    for _ in range(30):
        slopes = (
            np.array([residuals(np.exp(point + step)) - now for step in 0.005 * np.eye(len(point))]) / 0.005
        )
        while damping < 1e6:
            step = np.linalg.solve(slopes @ slopes.T + damping * np.eye(len(point)), -slopes @ now).clip(
                -0.5, 0.5
            )
            then = residuals(np.exp(point + step))
            if then @ then < now @ now:
                break
            damping *= 10
        else:
            break
        point, damping, now, gain = point + step, damping / 10, then, 1 - then @ then / (now @ now)
        if gain < 1e-5:
            break
    return [float(f"{value:.3g}") for value in np.exp(point)]


def error(log_ratios, quantile=0.5):
    """Twice too much and half as much are both 100% out."""
    return float(np.expm1(np.nanquantile(np.abs(log_ratios), quantile)))


def left_out(table, key, fit, errors):
    """Each row's errors, from constants fitted without the rows that share its `key`."""
    found = {}
    for name in dict.fromkeys(row[key] for row in table):
        constants = fit([row for row in table if row[key] != name])
        found[name] = errors([row for row in table if row[key] == name], constants)
    return found


# Attention kernels


def kernel_errors(table, constants):
    launch_us, *attention = constants
    kernels = SERVER._replace(attention=SERVER.attention._make(attention))

    def microseconds(row):
        part = Attention(**{name: int(row[name]) for name in ("query_heads", "kv_heads", "head_dim")})
        each = attention_seconds(part, parse_cache_type(row["kv_dtype"]), 1, gpu_named(row["gpu"]), kernels)
        return launch_us + 1e6 * each * int(row["batch"]) * int(row["seq"])

    return np.log(np.array([microseconds(row) for row in table]) / column(table, "microseconds"))


def fit_kernels(table):
    return least_squares(lambda values: robust(kernel_errors(table, values), 0.1), [12, *SERVER.attention])


# Decode alone


@cache
def _placed(model, gpu, engine, tp, pp, weights):
    roomy = replace(gpu_named(gpu), memory_bytes=2**50)  # a speed must not hang on whether the load fits
    options = {"engine": engine or "none", "tp": tp, "pp": pp, "weights": weights or None}
    answer = plans(model_named(model), gpu=roomy, groups="native", seq=1, **options).only_answer()
    return answer.engine, answer.replica


def decode_errors(table, kernels):
    def seconds(row):
        placed = _placed(*(row[name] for name in ("model", "gpu", "engine", "tp", "pp", "weights")))
        return Speed(*placed, kernels).at(int(row["seq"]))(int(row["batch"]))[0]

    return np.log([seconds(row) * float(row["tokens_per_s"]) / int(row["batch"]) for row in table])


def fit_decode(table, start, fields, *, fits_attention):
    def kernels(values):
        attention = start.attention._replace(bandwidth=values[-1]) if fits_attention else start.attention
        return start._replace(attention=attention, **dict(zip(fields, values, strict=False)))

    values = [getattr(start, name) for name in fields] + (
        [start.attention.bandwidth] if fits_attention else []
    )
    return kernels(least_squares(lambda values: robust(decode_errors(table, kernels(values)), 0.05), values))


# Servers under load


def serving_runs():
    """Each with its `sizing`."""
    table = rows("serving/runs.csv")
    for row in table:
        typed = {name: row[name] for name in _OPTIONS if row[name]} | {"replicas": 1, "ep": bool(row["ep"])}
        row["sizing"] = search(model_named(row["model"]), typed)[0].sizing
        row["deployment"] = tuple(row[name] for name in _DEPLOYMENT)
    return table


def is_doubtful(row):
    """These take twice as long as the same source's runs of the same deployment under SGLang."""
    return (row["source"], row["engine"]) == ("nvidia-aic", "vllm")


def run_errors(table, constants=(SERVER, SCHEDULING)):
    """Of TPOT, TTFT and throughput, a row for each."""
    kernels, scheduling = constants
    speeds, predicted = {}, []
    for row in table:
        sizing = row["sizing"]
        if row["deployment"] not in speeds:
            speeds[row["deployment"]] = Speed(sizing.engine, sizing.replica, kernels)
        server = replace(sizing.server, speed=speeds[row["deployment"]], scheduling=scheduling)
        servers = int(row["dp"]) // server.ranks
        service = with_users(server, int(row["users"]) / servers)
        predicted.append(
            (1e3 * service.tpot, 1e3 * service.ttft, servers * service.rate * int(row["output"]))
        )
    return np.log(np.array(predicted).T / [column(table, name) for name in _MEASURED])


_MEASURED = ("tpot_ms", "ttft_ms", "output_tokens_per_s")


def fit_servers(table, start):
    table = [row for row in table if not is_doubtful(row)]
    deployments = list(dict.fromkeys(row["deployment"] for row in table))
    group = np.array([deployments.index(row["deployment"]) for row in table])

    has_amd = any(gpu_named(row["gpu"]).vendor == "amd" for row in table)

    def constants(values):
        kernels = start._replace(**dict(zip(SERVER_FIELDS, values, strict=False)))
        if not has_amd:  # or it would keep a value that came from the runs left out
            kernels = kernels._replace(amd_mixer_layer_us=kernels.mixer_layer_us)
        return kernels, SCHEDULING._make(values[len(SERVER_FIELDS) :])

    def residuals(values):
        """TPOT's shape within each deployment counts apart, since it is what a calibration leaves."""
        tpot, ttft, throughput = run_errors(table, constants(values))
        within = tpot - (np.bincount(group, tpot) / np.bincount(group))[group]
        return np.concatenate(
            [
                robust(tpot, 0.08),
                robust(np.nan_to_num(throughput), 0.08),
                SHAPE_WEIGHT * robust(within, 0.05),
                TTFT_WEIGHT * robust(ttft, 0.15),
            ]
        )

    return constants(
        least_squares(residuals, [*(getattr(start, name) for name in SERVER_FIELDS), *SCHEDULING])
    )


def calibrated_errors(table):
    """Of TPOT and TTFT, where each deployment's middle run corrects its others."""
    deployments, errors = defaultdict(list), []
    for row in table:
        deployments[row["deployment"]].append(row)
    for own in deployments.values():
        if len(own) < 3:
            continue
        own.sort(key=lambda row: (int(row["users"]), int(row["input"])))
        known = own.pop(len(own) // 2)
        input, output, users, ttft, tpot = (
            float(known[name]) for name in ("input", "output", "users", "ttft_ms", "tpot_ms")
        )
        run = Run(input, output, 0, None, int(users), None, ttft / 1e3, tpot / 1e3)
        for row in own:
            plain = row["sizing"]
            service = Sizing(plain.engine, plain.replica, plain.traffic, Targets(), None, run).service
            errors.append(
                (1e3 * service.tpot / float(row["tpot_ms"]), 1e3 * service.ttft / float(row["ttft_ms"]))
            )
    return np.log(errors).T


def _line(name, errors):
    cells = [
        f"{error(each):.1%} | {error(each, 0.9):.0%}" if np.isfinite(each).any() else " | " for each in errors
    ]
    print(f"| {name} | {len(errors[0])} | {' | '.join(cells)} |")


def _range(name, log_ratios):
    low, high = np.exp(np.nanquantile(-log_ratios, [0.1, 0.9]))
    print(f"{name}: measured over predicted is {low:.2f} to {high:.2f}, from the 10th percentile to the 90th")


def main():
    table = rows("planning/attention_kernels.csv")
    launch_us, *attention = constants = fit_kernels(table)
    server = SERVER._replace(attention=SERVER.attention._make(attention))
    print(f"{server.attention}, after a launch of {launch_us} us\nMedian and 90th percentile errors:")
    _line("attention kernels", [kernel_errors(table, constants)])
    _line(
        "each GPU left out", [np.concatenate([*left_out(table, "gpu", fit_kernels, kernel_errors).values()])]
    )

    runs = serving_runs()
    server, scheduling = constants = fit_servers(runs, server)
    print(f"\nSERVER = {server}\n{scheduling}\nTPOT, TTFT and throughput:")
    _line("fitted", run_errors(runs, constants))
    unseen = left_out(runs, "source", lambda table: fit_servers(table, server), run_errors)
    for name, errors in unseen.items():
        _line(f"{name} left out", errors)
    every = np.concatenate([*unseen.values()], axis=1)
    _line("each source left out", every)
    _line("calibrated, with the constants in the code", calibrated := calibrated_errors(runs))
    for name, errors in (("Left out", every), ("Calibrated", calibrated)):
        _range(f"{name}, TPOT", errors[0])
        _range(f"{name}, TTFT beyond that", errors[1] - errors[0])

    speeds, shared = (
        rows("planning/decode_speeds.csv"),
        {name: getattr(server, name) for name in SERVER_FIELDS},
    )
    for engine, start, fields in (
        ("", COMPILED, COMPILED_FIELDS),
        ("llama.cpp", LLAMA_CPP, LLAMA_CPP_FIELDS),
    ):
        table = [row for row in speeds if row["engine"] == engine]
        inherited = {
            name: value for name, value in shared.items() if getattr(start, name) == getattr(SERVER, name)
        }
        start = start._replace(**inherited)

        def fit(table, start=start, fields=fields, engine=engine):
            return fit_decode(table, start, fields, fits_attention=bool(engine))

        kernels, key = fit(table), "gpu" if engine else "model"
        print(
            f"\n{engine or 'COMPILED'}: { {name: getattr(kernels, name) for name in [*fields, 'attention']} }"
        )
        _line("fitted", [decode_errors(table, kernels)])
        _line(
            f"each {key} left out",
            [every := np.concatenate([*left_out(table, key, fit, decode_errors).values()])],
        )
        _range("Left out, a step's time", every)


if __name__ == "__main__":
    main()
