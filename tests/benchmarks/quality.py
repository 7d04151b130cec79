"""What g costs in quality: the table in docs/conversion.md.

    python -m tests.benchmarks.quality MODEL --groups 1 --text FIT.txt --test LIKE.txt UNLIKE.txt

Converts MODEL by each method, and prints each result's loss on each test file as a Markdown table. The losses
are taken by stock transformers. With --keep, results stay in that folder, and those there are not made again.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import torch
import transformers

from gqa_calc.checkpoints import convert
from gqa_calc.output.progress import progress

METHODS = ("mean", "first", "random", "fit", "fit-text")
LABELS = {"fit": "`fit`, no text", "fit-text": "`fit --text`"}


def spread_rows(tokenizer, file, seq, count):
    tokens = tokenizer(file.read_text(encoding="utf-8"), add_special_tokens=False)["input_ids"]
    rows = torch.tensor(tokens[: len(tokens) // seq * seq]).view(-1, seq)
    return rows[torch.linspace(0, len(rows) - 1, min(count, len(rows))).long()]


@torch.no_grad()
def losses(folder, tests):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return [fmean(model(row, labels=row).loss.item() for row in rows.split(1)) for rows in tests]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--groups", type=int, required=True)
    parser.add_argument("--text", type=Path, required=True, help="to fit on")
    parser.add_argument("--test", type=Path, required=True, nargs="+", help="to measure on")
    parser.add_argument("--methods", choices=METHODS, default=METHODS, nargs="+")
    parser.add_argument("--seq", type=int, default=256)
    parser.add_argument("--rows", type=int, default=32, help="spread evenly through each test file")
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(asked.model)
    tests = [spread_rows(tokenizer, file, asked.seq, asked.rows) for file in asked.test]

    def report(label, folder):
        print(f"| {label} |", *(f"{loss:.2f} |" for loss in losses(folder, tests)), flush=True)

    print("| Method |", *(f"{file.stem} |" for file in asked.test))
    print("|---|" + "--:|" * len(tests))
    report("The source", asked.model)
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.methods:
            method, _, with_text = name.partition("-")
            target = (asked.keep or Path(scratch)) / name
            if not target.exists():
                with progress(name) as advance:
                    text = asked.text if with_text else None
                    convert(asked.model, target, asked.groups, method=method, text=text, progress=advance)
            report(LABELS.get(name, f"`{name}`"), target)


if __name__ == "__main__":
    main()
