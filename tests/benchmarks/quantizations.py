"""Time `fit` choosing among 25 quantisations on a hub mock with 50 ms of latency. The target is 3 s."""

import os
import subprocess
import sys
import time
from statistics import median

from tests.ggufs import gguf_blob, llama_tensors
from tests.hub_mock import HubMock

RUNS = 5
LABELS = {  # by the type of their matrices
    "BF16": "BF16",
    "Q8_0": "Q8_0 UD-Q8_K_XL",
    "Q6_K": "Q6_K UD-Q6_K_XL",
    "Q5_K": "Q5_K_M Q5_K_S UD-Q5_K_XL",
    "Q4_K": "Q4_K_M Q4_K_S UD-Q4_K_XL Q4_0 Q4_1 IQ4_NL",
    "IQ4_XS": "IQ4_XS",
    "Q3_K": "Q3_K_M Q3_K_S UD-Q3_K_XL UD-IQ3_XXS",
    "Q2_K": "Q2_K Q2_K_L UD-Q2_K_XL UD-IQ2_M",
    "IQ1_M": "UD-IQ1_M UD-IQ1_S",
}
KEYS = {  # about Qwen3-30B-A3B's
    "block_count": 48,
    "embedding_length": 2048,
    "expert_feed_forward_length": 768,
    "attention.head_count": 16,
    "attention.head_count_kv": 4,
    "attention.key_length": 128,
    "attention.value_length": 128,
    "expert_count": 128,
    "expert_used_count": 8,
}


def main():
    tensors = llama_tensors(layers=48, width=2048, units=768, kv_width=512, vocab=151_936, experts=128)
    tokens = [f"a-longer-token{number}" for number in range(151_936)]  # with the merges, a header of 8 MB
    files = {}
    for kind, labels in LABELS.items():
        blob = gguf_blob(kind, "qwen3moe", KEYS, tensors=tensors, tokens=tokens)
        files |= {f"M-{label}.gguf": blob for label in labels.split()}
    for machine in ("--gpu 4090", "--gpu rtx-3060-12gb --ram 32GiB"):
        command = [sys.executable, "-m", "gqa_calc", "fit", "owner/M-GGUF", *machine.split()]
        first, again = [], []
        for _ in range(RUNS):
            with HubMock({"owner/M-GGUF": files}, latency=0.05) as hub:
                for seconds in (first, again):
                    start = time.perf_counter()
                    subprocess.run(command, env=os.environ | hub.env, capture_output=True, check=True)
                    seconds.append(time.perf_counter() - start)
        print(
            f"{len(files)} files, {machine}: {median(first):.2f} s, and {median(again):.2f} s a second time"
        )


if __name__ == "__main__":
    main()
