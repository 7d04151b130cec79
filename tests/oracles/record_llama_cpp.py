"""Record what the real llama.cpp allocates, for the tests (`make oracle-llama-cpp`).

It needs a build with the RPC backend on PATH. Every server that it starts listens on loopback.
The tensors that each architecture wants are learnt from llama.cpp's errors.

    python -m tests.oracles.record_llama_cpp [SmolLM2-135M-Instruct-Q4_K_M.gguf]
"""

import csv
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path

from gqa_calc.api import plans
from gqa_calc.planning.hardware import Hardware, Machine, system_memory
from tests.ggufs import GEOMETRIES, NEWER_GEOMETRIES, WIDE_GEOMETRIES, gguf_blob, llama_tensors, write_gguf

FOLDER = Path(__file__).parents[1] / "planning"
MIB, GIB = 2**20, 2**30
NO_BACKTRACE = {"GGML_NO_BACKTRACE": "1"}
CACHES = [  # tokens, slots, micro-batch, cache type, whether the slots share the tokens
    (16384, 1, 512, "f16", ""),
    (1000, 3, 512, "q8_0", ""),
    (9000, 4, 100, "q4_0/q5_1", ""),
    (3333, 2, 2048, "f32", ""),
    (9000, 3, 512, "f16", "yes"),
    (2000, 4, 512, "fp8", "yes"),
]
PLACEMENTS = [  # the model, each GPU's MiB, tokens, slots
    ("dense", "300+300", 8192, 1),
    ("dense", "260+90", 8192, 1),
    ("dense", "60+200+120", 4096, 2),
    ("dense", "150", 8192, 1),
    ("dense", "70+110", 4096, 3),
    ("experts", "200+400", 8192, 1),
    ("experts", "250", 8192, 1),
    ("experts", "150+150", 4096, 2),
    ("experts", "50", 8192, 1),
    ("tied", "150+150", 4096, 1),
    ("predicting", "170+170", 8192, 1),
    ("predicting", "80+80", 8192, 1),
]
SERVERS = [  # tokens, slots, micro-batch, cache type, whether the slots share the tokens
    (8192, 1, 512, "f16", ""),
    (2048, 4, 512, "q8_0", ""),
    (8192, 4, 512, "f16", "yes"),
    (8192, 1, 2048, "f16", ""),
]
WIDE = [  # tokens; then slots, micro-batch and cache type
    (4096, 33_000, 131_072, 262_144),
    ((1, 512, "f16"), (1, 512, "q8_0"), (1, 128, "f16"), (1, 2048, "f16"), (4, 512, "f16"), (16, 512, "f16")),
]


def save(name, header, rows):
    with (FOLDER / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def logged_mib(pattern, log):
    return sum(map(float, re.findall(rf"{pattern} = +(\S+) MiB", log)))


# The cache, for each kind of architecture


def log_of(path, flags):
    command = ["llama-batched-bench", "-m", path, *f"{flags} -fa on -fit off -t 1 --offline -v".split()]
    for _ in range(200):  # the log is cut short whenever the program exits before its logging thread
        log = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
        if re.search("error loading model|sched_reserve|not support", log):
            return log
    raise SystemExit(log[-1500:])


def make_loadable(load, tensors):
    """Add to `tensors` until `load`, which writes them and returns a log, finds none missing or misshapen."""
    known = {"blk..attn_gate.weight": [4, 64], "per_layer_token_embd.weight": [24, 1280]}
    while True:
        log = load(tensors)
        if missing := re.search(r"missing tensor '(.*?)'|tensor '(.*?)' not found", log):
            name = missing[1] or missing[2]
            tensors[name] = known.get(re.sub(r"\d+", "", name), [1])
        elif wrong := re.search(r"tensor '(.*?)' has wrong shape; expected ([\d, ]+), got", log):
            shape = [int(size) for size in reversed(wrong[2].split(","))]
            tensors[wrong[1]] = known[re.sub(r"\d+", "", wrong[1])] = shape
        else:
            return


def write_loadable(path, architecture):
    make_loadable(
        lambda tensors: log_of(write_gguf(path, architecture, tensors=tensors), "-c 256 -npl 1"), {}
    )
    return path


def caches(folder):
    """The size is empty where llama.cpp refuses the type."""
    for architecture in GEOMETRIES | NEWER_GEOMETRIES:
        path = write_loadable(folder / "model.gguf", architecture)
        for setting in CACHES:
            seq, batch, micro_batch, dtype, unified = setting
            key, _, value = dtype.replace("fp8", "f8_e4m3").partition("/")
            cells = f"-c {seq} -kvu" if unified else f"-c {seq * batch}"
            log = log_of(path, f"{cells} -npl {batch} -ub {micro_batch} -ctk {key} -ctv {value or key}")
            size = logged_mib(r"llama_(?:kv_cache|memory_recurrent): size", log)
            if not size and not re.search("does not support different|cache is not supported", log):
                raise SystemExit(log[-1500:])
            yield architecture, *setting, f"{size:.2f}" if size else ""


# The cache and the compute buffer at a real model's width, from a file whose tensors are a hole


def estimate(path, flags):
    """MiB of weights, cache and compute buffer; or the log, where the file does not load."""
    command = ["llama-fit-params", "-m", path, "-fitp", "on", "-fa", "on", *flags.split()]
    for _ in range(200):
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | NO_BACKTRACE)
        if result.stdout or "error loading model" in result.stderr:
            return result.stdout or result.stderr
    raise SystemExit(result.stderr[-1500:])


def write_wide(path, architecture):
    def load(tensors):
        blob = gguf_blob("F32", architecture, tensors=tensors)
        path.write_bytes(blob.head)
        os.truncate(path, blob.size)
        return estimate(path, "-c 256")

    make_loadable(load, {"token_embd.weight": [1]})
    return path


def wide_buffers(folder):
    for architecture in WIDE_GEOMETRIES:
        path = write_wide(folder / "model.gguf", architecture)
        for seq, (batch, micro_batch, dtype) in product(*WIDE):
            flags = f"-c {seq * batch} -np {batch} -ub {micro_batch} -ctk {dtype} -ctv {dtype}"
            yield architecture, seq, batch, micro_batch, dtype, *estimate(path, flags).split()[-2:]


# Placement, on RPC servers that stand in for GPUs


def write_placeable(path, kind):
    keys = {"block_count": 12, "embedding_length": 512, "feed_forward_length": 2048, "vocab_size": 8192}
    keys |= {"attention.head_count": 8, "attention.head_count_kv": 4, "attention.sliding_window": None}
    shape = {"layers": 12, "width": 512, "units": 2048, "kv_width": 256, "vocab": 8192}
    if kind == "experts":
        keys |= {"expert_count": 8, "expert_used_count": 2, "feed_forward_length": 512}
        shape |= {"units": 512, "experts": 8}
    tensors = llama_tensors(**shape)
    if kind == "tied":
        del tensors["output.weight"]
    if kind != "predicting":
        return write_gguf(path, "llama", keys, tensors=tensors)
    for index in range(12):  # GLM-4 has one matrix for the gate and the up-projection, and two more norms
        del tensors[f"blk.{index}.ffn_gate.weight"]
        tensors[f"blk.{index}.ffn_up.weight"] = (4096, 512)
        tensors |= {f"blk.{index}.post_{name}_norm.weight": (512,) for name in ("attention", "ffw")}
    tensors |= {f"blk.11.nextn.{name}.weight": (512,) for name in ("enorm", "hnorm")}
    tensors["blk.11.nextn.eh_proj.weight"] = (512, 1024)
    return write_gguf(path, "glm4", keys, tensors=tensors)


def placed(path, gpus, seq, batch):
    """With no overhead, so that GPUs of some MiB will do."""
    sizes = gpus.split("+")
    cards = tuple(Hardware(name=size, memory_bytes=int(size) * MIB, bytes_per_s=10**11) for size in sizes)
    options = {"gpu": Machine(cards, system_memory(64 * GIB), is_fixed=True), "overhead": 0}
    return plans(path, seq=seq, batch=batch, groups="native", **options).only_answer()


def flags_of(answer):
    """The line's, after the file's name."""
    return shlex.split(answer.row.command)[3:]


@contextmanager
def serving(command, log=subprocess.DEVNULL):
    """Run a server on a free port of loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def placements(folder):
    with ExitStack() as stack:
        addresses = [stack.enter_context(serving(["ggml-rpc-server"])) for _ in range(3)]
        for kind, gpus, seq, batch in PLACEMENTS:
            path = write_placeable(folder / "model.gguf", kind)
            flags = flags_of(placed(path, gpus, seq, batch))
            rpc = ",".join(addresses[: gpus.count("+") + 1])
            command = ["llama-fit-params", "--rpc", rpc, "-m", path, "-fitp", "on", *flags]
            out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            *devices, host = (line.split() for line in out.splitlines())
            weights, cache = (" ".join(each[column] for each in (host, *devices)) for column in (1, 2))
            yield kind, gpus, seq, batch, " ".join(flags), weights, cache


# The printed line, on this CPU


def served(model, seq, batch, micro_batch, dtype, unified):
    cpu = Machine((system_memory(4 * GIB),), is_fixed=True)
    options = {"batched_tokens": micro_batch, "kv_dtype": dtype, "unified": bool(unified)}
    return plans(
        model, gpu=cpu, engine="llama.cpp", seq=seq, batch=batch, groups="native", **options
    ).only_answer()


def complete(address, tokens):
    body = json.dumps({"prompt": "The capital of France is", "n_predict": tokens, "ignore_eos": True})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with suppress(urllib.error.HTTPError):  # 503 while the model loads
            return json.load(direct.open(f"http://{address}/completion", body.encode()))
        time.sleep(0.1)
    raise SystemExit("The server did not answer.")


def servers(path, folder):
    for setting in SERVERS:
        answer, log = served(path, *setting), folder / "server.log"
        command = [*shlex.split(answer.row.command), "-t", "1", "-v", "--offline", "-fit", "off"]
        with log.open("w") as file, serving(command, file) as address:
            assert complete(address, 4)["tokens_predicted"] == 4
        text = log.read_text(errors="replace")
        sizes = [logged_mib("KV buffer size", text), logged_mib("compute buffer size", text)]
        yield *setting, " ".join(flags_of(answer)), *sizes


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, settings = Path(name), "seq batch batched_tokens kv_dtype unified"
        for path in sys.argv[1:]:
            save("llama_cpp_servers", f"{settings} flags cache_mib compute_mib", list(servers(path, folder)))
        save(
            "llama_cpp_placements",
            "kind gpus seq batch flags weights_mib cache_mib",
            list(placements(folder)),
        )
        wide = "architecture seq batch batched_tokens kv_dtype cache_mib compute_mib"
        save("llama_cpp_wide", wide, list(wide_buffers(folder)))
        save("llama_cpp_answers", f"architecture {settings} allocated_mib", list(caches(folder)))


if __name__ == "__main__":
    main()
