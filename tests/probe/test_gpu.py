"""The GPU devices, with stand-ins for the GPU."""

import gc
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from gqa_calc import InputError, Model
from gqa_calc.probe import gpu, probe
from tests.benchmarks.gpu import race

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("briefly")
MODEL = Model.plain(layers=2, query_heads=4, kv_heads=2, head_dim=32)


class Pretend(gpu.Cuda):
    """torch's CPU, with Triton interpreted."""

    kind, name, memory_bytes, cache_bytes, side, _graph_memory = "cpu", "pretend", 2**34, 0, 64, None

    def __init__(self):
        self.try_triton()

    def free_bytes(self):
        return self.memory_bytes


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """As in CUDA, a graph remembers the queries that its steps used, and does not keep them alive."""
    made = []

    class Graph:
        def __init__(self):
            self.used, self.replays = [], 0
            made.append(self)

        def replay(self):
            assert all(tensor() is not None for tensor in self.used), "replayed on freed memory"
            self.replays += 1

    def capture(graph, pool):
        gc.collect(0)
        return nullcontext()

    def sdpa(q, k, v, real=gpu.sdpa):
        if made and not made[-1].used:
            made[-1].used.append(weakref.ref(q))
        return real(q, k, v)

    event = SimpleNamespace(record=lambda: None, synchronize=lambda: None, elapsed_time=lambda end: 1.0)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: event)
    monkeypatch.setattr(gpu, "sdpa", sdpa)
    monkeypatch.setattr(gpu, "_GRAPH_STEPS", 1)
    return made


def fail_in_triton(monkeypatch, when):
    from gqa_calc.probe import triton_kernel

    def launch(q, k, v, layer, sizes, real=triton_kernel._launch):
        if error := when(layer, sizes):
            raise error
        return real(q, k, v, layer, sizes)

    monkeypatch.setattr(triton_kernel, "_launch", launch)
    monkeypatch.setattr(triton_kernel, "_settings", {})


def test_a_graph_s_query_lives_as_long_as_it_is_replayed(graphs):
    rows = probe(MODEL, seq=40, kv_dtype="fp32", kernel="torch", device=Pretend())
    assert [row.seconds for row in rows] == [1e-3] * 3
    assert sum(bool(graph.used and graph.replays) for graph in graphs) >= 3


def test_each_kernel_takes_the_types_that_it_can():
    rows = probe(
        MODEL, seq=40, groups=2, kv_dtype="fp32,fp8,q8_0", kernel="fused,broadcast,torch", device=Pretend()
    )
    assert [(row.backend or row.skipped).split()[0] for row in rows] == [
        *["triton", "triton", "only"] * 2,
        *["torch", "SDPA", "only"],
    ]


def test_without_a_c_compiler_sdpa_stands_in_and_says_why(monkeypatch):
    fail_in_triton(monkeypatch, lambda *_: RuntimeError("Failed to find C compiler.\nMore."))
    rows = probe(MODEL, seq=40, groups=2, kv_dtype="fp32", device=Pretend())
    assert [row.kernel for row in rows if row.seconds] == ["torch", "broadcast"]
    assert rows[0].backend.endswith("Triton cannot run here: Failed to find C compiler")
    with pytest.raises(InputError, match="Failed to find C compiler"):
        probe(MODEL, kernel="fused", device=Pretend())


def test_too_little_shared_memory_takes_smaller_settings_or_skips_the_row(monkeypatch):
    from triton.runtime.errors import OutOfResources

    def when(layer, sizes):
        return (sizes["num_stages"] > 1 or layer.heads == 4) and OutOfResources(73728, 65536, "shared memory")

    fail_in_triton(monkeypatch, when)
    mha, gqa, mqa = probe(MODEL, seq=40, kv_dtype="fp32", kernel="fused", device=Pretend())
    assert mha.seconds == gqa.seconds == 1e-3
    assert "shared memory" in mqa.skipped


def test_the_check_for_a_real_gpu_prints_its_table(capsys):
    assert race(Pretend(), [("gemma3-1b", 20, 1)], ("fp16", "fp8")) == []
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(row[3], row[5], row[6]) for row in rows] == [
        ("fp16", "1,000.0", "1,000.0"),
        ("fp8", "1,000.0", "–"),
    ]
