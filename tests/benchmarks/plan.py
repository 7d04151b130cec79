"""`plan` against the main command, and on traces of a million requests (Linux, about two minutes).

Run it as `python -m tests.benchmarks.plan`.
"""

import json
import random
import tempfile
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

from tests.benchmarks.commands import EXAMPLE, run

PLAN = (
    "plan llama3.3-70b --gpu h100,h200,b200 --weights fp8 --rate 20 --input 2k --output 500 --prefix 1500"
    " --seq 32k --ttft 1s --tpot 33ms --price h100=2.5,h200=3.2,b200=5.5"
)
REQUESTS = 1_000_000


def azure(index, draw):
    moment = datetime(2025, 11, 16) + timedelta(seconds=index / 5)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}0,{draw.randint(1, 4000)},{draw.randint(1, 800)}"


def mooncake(index, draw):
    """As in the real trace, a prompt has 27 blocks on average; half of them continue a recent one."""
    blocks, start = draw.randint(1, 53), 100 * (index - draw.choice((0, draw.randint(0, 900))))
    hashes = [0, *range(start + 1, start + blocks)]
    request = {
        "timestamp": 300 * index,
        "input_length": 512 * blocks - 7,
        "output_length": draw.randint(1, 700),
    }
    return json.dumps(request | {"hash_ids": hashes})


def main():
    rounds = [(run(EXAMPLE)[0], run(PLAN)[0]) for _ in range(31)]
    example, plan = map(median, zip(*rounds, strict=True))
    print(f"plan: {plan * 1e3:.0f} ms, {plan / example:.2f}× the main command")
    for line, header in ((azure, "TIMESTAMP,ContextTokens,GeneratedTokens\n"), (mooncake, "")):
        draw = random.Random(0)
        with Path("trace").open("w") as file:
            file.write(header)
            file.writelines(line(index, draw) + "\n" for index in range(REQUESTS))
        seconds, mib = sorted(run("plan llama3.3-70b --gpu h200 --trace trace") for _ in range(3))[1]
        print(f"{REQUESTS:,} requests in the form of {line.__name__}: {seconds:.1f} s, {mib:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
