"""Record the sizes that the real `llama-quantize` gives, for the tests (`make oracle-quantize`).

It needs the program on PATH. A dry run reads no tensor, so the files are sparse.
"""

import csv
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from gqa_calc.sources.gguf_types import GGUF_TYPES, WITH_WIDE_ENDS
from tests.ggufs import SHAPES, shaped_blob

ANSWERS = Path(__file__).parents[1] / "sources" / "quantize_answers.csv"
IMATRIX = struct.pack("<ii1siif", 1, 1, b"x", 1, 1, 1.0)  # one entry: the rules ask only whether there is any


def quantized_mib(path, imatrix, name):
    ends = (
        ["--token-embedding-type", "q8_0", "--output-tensor-type", "q8_0"] if name in WITH_WIDE_ENDS else []
    )
    command = [
        "llama-quantize",
        "--dry-run",
        "--imatrix",
        imatrix,
        *ends,
        path,
        WITH_WIDE_ENDS.get(name, name),
    ]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    if size := re.search(r"quant size += +(\S+) MiB", log):
        return size[1]
    if "no tensor type fallback" in log:
        return ""
    raise SystemExit(log[-1500:])


def main():
    with tempfile.TemporaryDirectory() as folder, ANSWERS.open("w", newline="") as file:
        imatrix = Path(folder, "imatrix.dat")
        imatrix.write_bytes(IMATRIX)
        paths = [Path(folder, f"{shape}.gguf") for shape in SHAPES]
        for path in paths:
            blob = shaped_blob(path.stem)
            with path.open("wb") as sparse:
                sparse.write(blob.head)
                sparse.truncate(blob.size)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["type", *SHAPES])
        for name in GGUF_TYPES:
            writer.writerow([name, *(quantized_mib(path, imatrix, name) for path in paths)])


if __name__ == "__main__":
    main()
