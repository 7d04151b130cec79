"""The predicted decode speed on this CPU, against llama.cpp's server started with the printed line.

It needs `llama-server` on PATH, a profile from `gqa-calc probe --save`, and an idle machine.

    python -m tests.benchmarks.llama_cpp_speed PROFILE.yaml MODEL.gguf...

The highest share of the arithmetic that it prints is offload.DECODING_SHARE.
"""

import shlex
import sys
from statistics import median

from gqa_calc import fit, load_model
from gqa_calc.planning.hardware import load_hardware
from tests.oracles.record_llama_cpp import complete, serving

TOKENS, RUNS = 128, 5


def main():
    profile, *models = sys.argv[1:]
    for model in models:
        plan = fit(model, profile, engine="llama.cpp", seq=2 * TOKENS)
        with serving([*shlex.split(plan.command), "--offline"]) as address:
            rates = [complete(address, TOKENS)["timings"]["predicted_per_second"] for _ in range(RUNS)]
        likely = f"{plan.decode_tokens_per_s_low:.1f} to {plan.decode_tokens_per_s_high:.1f}"
        print(f"{model}: predicted {plan.decode_tokens_per_s:.1f} tokens/s, likely {likely};", end=" ")
        print(f"measured {median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})", end=", ")
        flops_per_s = 2 * load_model(model).weights.parameters * median(rates)
        print(f"which is {flops_per_s / load_hardware(profile).flops_per_s:.0%} of the arithmetic")


if __name__ == "__main__":
    main()
