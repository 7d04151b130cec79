"""The CPU kernel against its peers and the roofline, and the probe against itself (`make race`, Linux).

    python -m tests.benchmarks.kernel [BATCH,HEADS,GROUPS,SEQ,HEAD_DIM[,TYPE] ...]

TYPE is a cache type, or `latent` for a bf16 cache whose first 512 values are V.
It prints the Markdown of docs/probe.md's results; with shapes, only their table.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from math import inf
from statistics import geometric_mean, median

import numpy as np
import torch

from gqa_calc.probe import decode_attention
from gqa_calc.probe.cpu import Cpu
from gqa_calc.probe.kernel.simd import LANES
from tests.attention import BLOCKS, exact, random_case, stored
from tests.benchmarks.peers import PEERS

THREADS = len(os.sched_getaffinity(0))
COLD_BYTES = 192 * 2**20
LATENT_DIM = 512
SHAPES = """
    1,64,64,4096,128 1,64,8,4096,128 1,32,8,8192,128 1,64,1,8192,128 4,28,4,3000,128 1,9,3,16000,64
    1,71,1,2048,64 8,16,8,1024,256 2,32,32,2047,80 1,64,8,4096,128,fp16
"""
SMALL_CACHES = [
    *(
        f"{shape},{kind}"
        for shape in ("1,32,32,4096,128", "1,32,8,8192,128", "2,16,8,4000,256")
        for kind in ("fp8", "q8_0", "q4_0")
    ),
    "1,16,1,8192,576,latent",
    "1,128,1,2048,576,latent",
]
DEFAULT_PROBE = "llama2-70b --seq 4096"
EVERY_FORMAT = "llama2-7b llama3.1-8b deepseek-v2-lite deepseek-v3 --kv-dtype bf16,fp16,fp8,q8_0,q4_0"


def seconds(step, copies=1):
    """The median of a fifth of a second of steps, once the previous contender's threads have gone idle."""
    time.sleep(0.05)
    step(0)
    marks = [time.perf_counter()]
    while len(marks) < 4 or marks[-1] - marks[0] < 0.2:
        step(len(marks) % copies)
        marks.append(time.perf_counter())
    return median(np.diff(marks))


def ceilings():
    """From torch, so that the kernel is not measured against its own code."""
    torch.set_num_threads(THREADS)
    stream, square = torch.rand(2**27), torch.rand(2048, 2048)
    reading = min(seconds(lambda _: stream.sum()), seconds(lambda _: stream.dot(stream)))
    return stream.nbytes / reading, 2 * 2048**3 / seconds(lambda _: square @ square)


def race(shape, bytes_per_s, flops_per_s):
    """Print a row, and return its speed-up and its share of the roofline."""
    *sizes, label = [*shape.split(","), "bf16"][:6]
    kind = "bf16" if label == "latent" else label
    q, *values = random_case(*map(int, sizes))
    cache, values = zip(
        *(stored(each, kind) for each in values[: 1 if label == "latent" else 2]), strict=True
    )

    def keys_and_values(arrays):
        return (arrays[0], arrays[0][..., :LATENT_DIM]) if label == "latent" else arrays

    k, v = keys_and_values(values)
    size_bytes, wanted = sum(each.nbytes for each in cache), exact(q, k, v)
    copies = [keys_and_values([each.copy() for each in cache]) for _ in range(2 + COLD_BYTES // size_bytes)]
    assert np.linalg.norm(decode_attention(q, *copies[0], kind) - wanted) < 0.005 * np.linalg.norm(wanted)

    def our_seconds():
        return seconds(lambda i: decode_attention(q, *copies[i], kind), len(copies))

    count = 2 + COLD_BYTES // (size_bytes if kind in BLOCKS else sum(2 * each.size for each in values))
    forms = (form for peer in PEERS for form in peer(q, k, v, label, count, THREADS))
    # A shared machine's bandwidth drifts, so the kernel is timed again beside each form that leads so far.
    ours, best, name = inf, inf, None
    for form, step in forms:
        if seconds(step, count) < 1.25 * best:
            turns = [(our_seconds(), seconds(step, count)) for _ in range(3)]
            own, theirs = map(median, zip(*turns, strict=True))
            if theirs / own < best / ours or name is None:
                ours, best, name = own, theirs, form
    flops = 2 * q.shape[0] * q.shape[1] * k.shape[2] * (k.shape[3] + v.shape[3])
    share = max(size_bytes / bytes_per_s, flops / flops_per_s) / ours
    times = f"{ours * 1e3:.2f} | {name} | {best * 1e3:.2f}"
    print(f"| {', '.join(sizes)} | {label} | {times} | {best / ours:.1f}× | {share:.0%} |", flush=True)
    return best / ours, share


def table(shapes, rates):
    print("\n| B, h, g, S, d | Cache | ms | Fastest peer | Its ms | Speed-up | Of roofline |")
    print("|---|---|--:|---|--:|--:|--:|")
    speedup, share = map(geometric_mean, zip(*(race(shape, *rates) for shape in shapes), strict=True))
    print(f"| Geometric mean | | | | | **{speedup:.1f}×** | **{share:.0%}** |")


def probe(line, env=None):
    """The fused kernel's rows, and the seconds that the command took."""
    command = [sys.executable, "-m", "gqa_calc", "probe", *line.split(), "--device", "cpu", "--json"]
    start = time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | (env or {}), stderr=subprocess.DEVNULL)
    return [row for row in json.loads(printed) if row["kernel"] == "fused"], time.perf_counter() - start


def published_speedup(rows):
    row = next(row for row in rows if row["native"])
    return f"withheld: {row['unsettled']}" if row["unsettled"] else f"{row['speedup']:.1f}×"


def worst_prediction(rows):
    if any(row["unsettled"] for row in rows):
        return "withheld"
    miss, row = max(
        ((abs(row["predicted_seconds"] / row["seconds"] - 1), row) for row in rows), key=lambda pair: pair[0]
    )
    return f"{miss:.0%} out, for {row['model']} in {row['kv_dtype']}" + (
        f" at g = {row['groups']}" if row["groups"] else ""
    )


@contextmanager
def one_busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def probe_table():
    with tempfile.TemporaryDirectory() as cache:
        (_, first), (rows, second) = (probe(DEFAULT_PROBE, {"NUMBA_CACHE_DIR": cache}) for _ in range(2))
    with one_busy_core():
        beside = probe(DEFAULT_PROBE)[0]
    print("\n| The probe | |\n|---|---|")
    print(f"| `probe {DEFAULT_PROBE}` takes | {first:.0f} s the first time, and {second:.0f} s after |")
    print(f"| Its g = 8 against MHA, of an ideal 8× | {published_speedup(rows)} |")
    print(f"| The same beside a process that keeps one core busy | {published_speedup(beside)} |")
    print(f"| Its worst prediction for `fused` | {worst_prediction(rows)} |")
    print(f"| The worst in `probe {EVERY_FORMAT}` | {worst_prediction(probe(EVERY_FORMAT)[0])} |")


if __name__ == "__main__":
    rates = ceilings()
    print(f"On {THREADS} threads of the {Cpu(THREADS).name}, with {32 * LANES}-bit vectors,")
    read, multiplied = (f"{rate / 1e9:.0f}" for rate in rates)
    print(f"torch {torch.__version__} read {read} GB/s and multiplied at {multiplied} GFLOP/s.")
    for shapes in [sys.argv[1:]] if sys.argv[1:] else [SHAPES.split(), SMALL_CACHES]:
        table(shapes, rates)
    if not sys.argv[1:]:
        probe_table()
