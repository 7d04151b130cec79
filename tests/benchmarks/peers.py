"""Other CPU decode kernels. Each yields its forms as (name, step); step(i) reads copy i of the cache."""

import ctypes
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.attention import BLOCKS, stored


def in_torch(q, k, v, kind, copies, threads):
    torch.set_num_threads(threads)
    for dtype in (torch.bfloat16, torch.float32):
        caches = [(torch.tensor(k, dtype=dtype), torch.tensor(v, dtype=dtype)) for _ in range(copies)]
        query = torch.tensor(q, dtype=dtype)
        folded = query.unflatten(1, (k.shape[1], -1))
        if kind == "latent":
            caches = [(keys, keys[..., : v.shape[-1]]) for keys, _ in caches]
            forms = {"products": partial(_products, folded)}
        else:
            forms = {"enable_gqa": partial(scaled_dot_product_attention, query[:, :, None], enable_gqa=True)}
        forms["folded"] = partial(scaled_dot_product_attention, folded)
        for name, form in forms.items():
            yield f"torch {name}", lambda i, form=form, caches=caches: form(*caches[i])


def _products(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def in_onnx_runtime(q, k, v, kind, copies, threads):
    """Its GroupQueryAttention, which appends the last token to the cache in place."""
    if kind == "latent":
        return
    batch, groups, seq, _ = k.shape
    tensor = f"float[{batch}, 1, ?]"
    cache = f"float[{', '.join(map(str, k.shape))}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17, "com.microsoft": 1]>
        step ({tensor} q, {tensor} k, {tensor} v, {cache} keys, {cache} values, int32[?] past, int32[1] total)
            => ({tensor} out, {cache} new_keys, {cache} new_values) {{
            out, new_keys, new_values = com.microsoft.GroupQueryAttention
                <num_heads = {q.shape[1]}, kv_num_heads = {groups}> (q, k, v, keys, values, past, total)
        }}""")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = {
        n: x.reshape(batch, 1, -1).copy() for n, x in (("q", q), ("k", k[:, :, -1]), ("v", v[:, :, -1]))
    }
    inputs |= {"past": np.full(batch, seq - 1, np.int32), "total": np.array([seq], np.int32)}

    def bind():
        binding = session.io_binding()
        held = {
            n: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for n, x in (("keys", k), ("values", v))
        }
        binding.bind_output("out")
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name, value in held.items():
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(f"new_{name}", value)
        return binding, held

    bound = [bind() for _ in range(copies)]
    yield "ONNX Runtime", lambda i: session.run_with_iobinding(bound[i][0])


class Ggml:
    """A context of the ggml that llama-cpp-python compiles for this processor."""

    class Settings(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_size_t), ("buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))

    def __init__(self, size):
        self.ggml = ctypes.CDLL(Path(find_spec("llama_cpp").origin).parent / "lib" / "libggml-cpu.so")
        self.context = self.call("init", self.Settings(size, None, False))

    def call(self, name, *arguments):
        function = getattr(self.ggml, f"ggml_{name}")
        function.restype = ctypes.c_void_p
        typed = (ctypes.c_float(each) if isinstance(each, float) else each for each in arguments)
        return ctypes.c_void_p(function(*typed))

    def __call__(self, name, *arguments):
        return self.call(name, self.context, *arguments)

    def tensors(self, values, kind, copies=1):
        data = np.ascontiguousarray(stored(values, kind)[0])
        code, shape = (
            int({"fp32": 0, "fp16": 1, **BLOCKS}[kind]),
            list(map(ctypes.c_int64, values.shape[::-1])),
        )
        made = [self("new_tensor_4d", code, *shape) for _ in range(copies)]
        for each in made:
            ctypes.memmove(self.call("get_data", each), data.ctypes.data, data.nbytes)
        return made

    def graph(self, result):
        graph = self("new_graph")
        self.call("build_forward_expand", graph, result)
        return graph


def in_ggml(q, k, v, kind, copies, threads):
    ggml, scale = Ggml(2**33), q.shape[-1] ** -0.5
    (query,) = ggml.tensors(q[:, :, None], "fp32")
    transposed = ggml.tensors(v.swapaxes(2, 3), "fp16", copies)  # which cannot be in blocks

    def flash(keys, values):
        return ggml("flash_attn_ext", query, keys, values, None, scale, 0.0, 0.0)

    def products(keys, values):
        return ggml("mul_mat", values, ggml("soft_max_ext", ggml("mul_mat", keys, query), None, scale, 0.0))

    for each in ("fp16", kind) if kind in BLOCKS else ("fp16",):
        keys = ggml.tensors(k, each, copies)
        for form, values in (flash, ggml.tensors(v, each, copies)), (products, transposed):
            graphs = list(map(ggml.graph, map(form, keys, values)))
            name = f"ggml {form.__name__}, {each}"
            yield name, lambda i, graphs=graphs: ggml("graph_compute_with_ctx", graphs[i], threads)
    ggml("free")


PEERS = (in_torch, in_onnx_runtime, in_ggml)
