"""The GPU's kernels, checked against float64 and raced against SDPA and the read ceiling (`make gpu-check`).

The probe does the checking: it refuses to time a kernel that is wrong. This prints a Markdown table, and
exits with 1 if the fused kernel cannot run a case, or reads a large cache at under 90% of the ceiling.
"""

import sys

from gqa_calc import InputError
from gqa_calc.probe.run import open_device, probe

TARGET_SHARE = 0.9
LARGE_BYTES = 128 * 2**20
LOADS = [  # models, tokens, batch
    ("llama2-7b llama3.1-8b llama2-70b gemma-7b deepseek-v2-lite deepseek-v3", 32768, 4),
    ("llama3.1-8b deepseek-v2-lite", 2047, 64),
    ("llama3.1-8b falcon-7b phi-2", 4096, 1),
]


def race(device, loads, types=("bf16", "fp16", "fp8")):
    """Print the table, and return what fell short."""
    misses = []
    print("| Model | Tokens | Batch | Cache | MiB | us | SDPA, us | Of the read ceiling | Bound |")
    print("|---|--:|--:|---|--:|--:|--:|--:|---|")
    for models, seq, batch in loads:
        for model in models.split():  # one at a time, as SDPA may need the memory
            options = {"seq": seq, "batch": batch, "groups": "native", "kv_dtype": types}
            rows = probe(model, **options, kernel="fused,torch", device=device)
            for row, sdpa in zip(rows[: len(types)], rows[len(types) :], strict=True):
                case = f"{row.model} | {seq:,} | {batch} | {row.kv_dtype}"
                if reason := row.skipped or row.unsettled:
                    print(f"| {case} | | | | | {reason} |")
                    misses.append(f"{case}: {reason}")
                    continue
                share = row.bytes_per_s / row.read_bytes_per_s
                times = " | ".join(
                    f"{each.seconds * 1e6:,.1f}" if each.seconds else "–" for each in (row, sdpa)
                )
                print(
                    f"| {case} | {row.kv_bytes / 2**20:,.0f} | {times} | {share:.0%} | {row.bound} |",
                    flush=True,
                )
                if row.kv_bytes >= LARGE_BYTES and row.bound == "memory" and share < TARGET_SHARE:
                    misses.append(f"{case}: {share:.0%} of the read ceiling")
    return misses


if __name__ == "__main__":
    try:
        gpu = open_device("cuda")
        print(f"{gpu.name}\n")
        sys.exit("\n".join(race(gpu, LOADS)) or None)
    except InputError as error:
        sys.exit(str(error))
