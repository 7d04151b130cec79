"""The engines' own benchmarks: the command that checks a plan, and the result file that corrects one."""

import json
import shlex
from math import ceil, isfinite, sqrt
from pathlib import Path
from typing import Any, NamedTuple

from gqa_calc.errors import InputError, quoted
from gqa_calc.serving.mix import Mix
from gqa_calc.sources.files import reading
from gqa_calc.units import MAX_COUNT, MIB, format_bytes

MAX_RESULT_BYTES = 64 * MIB
RESULT_FILE = "run.json"
REQUESTS_A_USER = 10  # as in the published runs
SECONDS_AT_A_RATE = 300
_WIDEST = 0.9  # the benchmarks draw lengths evenly, from at most this share of the mean to either side
_WHOSE = "give the file of `vllm bench serve --save-result`, or the --output-file of SGLang's benchmark"


def benchmark_command(
    launch: str, engine: str, mix: Mix, seq: int, *, cached: float, rate: float | None, users: int | None
) -> str:
    """For one replica, under its own share of the load. What is cached is sent as one shared prefix."""
    prefix, output = round(cached), round(mix.output)
    own = max(round(mix.input) - prefix, 1)
    room = (seq - prefix - 8) / (own + output) - 1  # a few tokens are added to each prompt
    width = max(int(100 * min(mix.spread * sqrt(3), _WIDEST, room)) / 100, 0)
    prompts = REQUESTS_A_USER * users if users else max(ceil((rate or 0) * SECONDS_AT_A_RATE), 20)
    load = f"--max-concurrency {users}" if users else f"--request-rate {rate:.3g}"
    name, _, version = engine.partition("@")
    if name == "vllm":
        words = shlex.split(launch)
        model = shlex.quote(words[words.index("serve") + 1])
        shared = f" --random-prefix-len {prefix}" if prefix else ""
        return (
            f"vllm bench serve --model {model} --dataset-name random --random-input-len {own}"
            f" --random-output-len {output} --random-range-ratio {width:g}{shared} {load}"
            f" --num-prompts {prompts} --ignore-eos --metadata prefix={prefix} spread={width / sqrt(3):.2f}"
            f" --save-result --result-filename {RESULT_FILE}"
        )
    module = "bench_serving" if version.startswith("0.") else "benchmark.server_traffic"
    if prefix:
        data = (
            f"generated-shared-prefix --gsp-num-groups 1 --gsp-prompts-per-group {prompts}"
            f" --gsp-system-prompt-len {prefix} --gsp-question-len {own} --gsp-output-len {output}"
        )
    else:  # SGLang takes the longest lengths, and the shortest's share of them
        data = (
            f"random-ids --random-input-len {int(own * (1 + width))}"
            f" --random-output-len {int(output * (1 + width))}"
            f" --random-range-ratio {(1 - width) / (1 + width):.3g} --num-prompts {prompts}"
        )
    return (
        f"python -m sglang.{module} --backend sglang --dataset-name {data} {load} --output-file {RESULT_FILE}"
    )


class Run(NamedTuple):
    """A measured run. Lengths and times are means."""

    input: float
    output: float
    prefix: int
    spread: float | None  # where the file tells
    users: int | None  # or
    rate: float | None
    ttft: float
    tpot: float


def read_run(path: Path) -> Run:
    """Both benchmarks can append to a file; its last run counts."""
    with reading(path):
        with path.open("rb") as file:
            data = file.read(MAX_RESULT_BYTES + 1)
        if len(data) > MAX_RESULT_BYTES:
            limit = format_bytes(MAX_RESULT_BYTES)
            raise InputError(f"the file is over the limit of {limit}; save the run without its details.")
        for text in (data, data.rstrip().rpartition(b"\n")[2]):
            try:
                result = json.loads(text)
            except (ValueError, RecursionError):
                continue
            if isinstance(result, dict):
                return _run(result)
        raise InputError(f"this is not a benchmark's result in JSON; {_WHOSE}.")


def _number(result: dict[str, Any], key: str, least: float = 1e-6) -> float:
    if result.get(key) is None:
        raise InputError(f"it has no {key}; {_WHOSE}.")
    try:
        number = float(result[key])
    except (TypeError, ValueError, OverflowError):
        number = -1
    if not least <= number <= MAX_COUNT * MIB:
        raise InputError(f"{key} is {quoted(result[key])}, which no finished run gives; run it again.")
    return number


def _run(result: dict[str, Any]) -> Run:
    completed = _number(result, "completed", 1)
    if result.get("failed") and _number(result, "failed", 0) > completed / 20:
        raise InputError(f"{result['failed']} of its requests failed; mend that, and run it again.")
    input, output = (
        _number(result, f"total_{side}_tokens", completed) / completed for side in ("input", "output")
    )
    ttft, tpot = (_number(result, f"mean_{name}_ms") / 1e3 for name in ("ttft", "tpot"))
    cap = _number(result, "max_concurrency", 1) if result.get("max_concurrency") else completed
    users, rate = round(min(cap, completed)), None
    if isinstance(asked := result.get("request_rate"), int | float) and isfinite(asked):
        rate = _number(result, "request_rate")
        if rate * (ttft + tpot * output) >= users:  # the cap, and not the rate, set the load
            rate = None
    elif asked == "trace":
        rate = _number(result, "request_throughput")
    prefix = next(
        (_number(result, key, 0) for key in ("prefix", "gsp_system_prompt_len") if key in result), 0
    )
    if prefix >= input or input + output > MAX_COUNT:
        raise InputError(f"its lengths do not agree with each other; {_WHOSE}.")
    return Run(input, output, int(prefix), _spread(result), None if rate else users, rate, ttft, tpot)


def _spread(result: dict[str, Any]) -> float | None:
    if "spread" in result:
        return min(_number(result, "spread", 0), 4)
    for key in ("random_range_ratio", "gsp_range_ratio"):  # SGLang's
        if result.get("dataset_name") != "sharegpt" and key in result:
            shortest = min(_number(result, key, 0), 1)
            return (1 - shortest) / (1 + shortest) / sqrt(3)
    return None
