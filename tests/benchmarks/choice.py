"""The time that `fit` takes to choose among 25 quantisations, on a mock of the hub with 50 ms of latency.

python -m tests.benchmarks.choice
"""

import os
import subprocess
import sys
import tempfile
import time

from gqa_calc.sources.gguf_types import GGUF_TYPES
from tests.ggufs import gguf_blob, llama_tensors
from tests.hub_mock import HubMock
from tests.planning.test_choice import KEYS, REPO


def files():
    tensors = llama_tensors(layers=48, width=2048, units=768, kv_width=512, vocab=151936, experts=128)
    tokens = [f"token {index}" for index in range(151936)]
    return {
        f"Qwen3-30B-A3B-{name.upper()}.gguf": gguf_blob(
            kind.body.upper(), "qwen3moe", KEYS, tensors=tensors, tokens=tokens
        )
        for name, kind in list(GGUF_TYPES.items())[:25]
    }


def main():
    command = [sys.executable, "-m", "gqa_calc", "fit", REPO, "--gpu", "rtx-3060-12gb", "--ram", "32GiB"]
    with HubMock({REPO: files()}, latency=0.05) as hub, tempfile.TemporaryDirectory() as cache:
        for run in ("First", "Second"):
            start = time.perf_counter()
            env = os.environ | {"HF_HOME": cache, "XDG_CACHE_HOME": cache} | hub.env
            subprocess.run(command, env=env, check=True, capture_output=run == "Second")
            print(f"{run} run: {time.perf_counter() - start:.2f} s", flush=True)


if __name__ == "__main__":
    main()
