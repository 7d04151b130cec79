import shlex
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gqa_calc import InputError, fit, load_model
from gqa_calc.api import plans
from gqa_calc.model import Model
from gqa_calc.planning import offload
from gqa_calc.planning.engines.llama_cpp.memory import NO_OFFLOAD, Load
from gqa_calc.planning.hardware import load_hardware
from gqa_calc.sources.totals import Totals
from gqa_calc.units import GIB, MIB
from tests.ggufs import WIDE_GEOMETRIES, write_gguf
from tests.oracles import llama_cpp_accuracy as estimates
from tests.oracles import record_llama_cpp as recorded
from tests.oracles.accuracy import llama_cpp_error_mib, rows


def answer(model, **options):
    return plans(model, **{"engine": "llama.cpp", "groups": "native", **options}).only_answer()


def flag(plan, name):
    words = shlex.split(plan.command)
    return words[words.index(name) + 1] if name in words else None


@pytest.mark.parametrize("architecture", sorted({row["architecture"] for row in rows("llama_cpp_answers")}))
def test_the_real_binary_s_caches(architecture, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", architecture)
    for row in rows("llama_cpp_answers"):
        if row["architecture"] == architecture and row["allocated_mib"]:
            assert llama_cpp_error_mib(path, row) <= 0.02, row
        elif row["architecture"] == architecture:
            with pytest.raises(InputError, match="has no"):
                llama_cpp_error_mib(path, row)


@pytest.mark.parametrize("architecture", WIDE_GEOMETRIES)
def test_pooled_and_compressed_caches_are_what_llama_fit_params_says(architecture, tmp_path):
    """It gives whole MiB. To a quantised cache it adds rotation matrices, which the margin covers."""
    path = write_gguf(tmp_path / "m.gguf", architecture)
    own = [row for row in rows("llama_cpp_wide") if row["architecture"] == architecture]
    for row in own:
        error = llama_cpp_error_mib(path, row | {"allocated_mib": row["cache_mib"]})
        assert error < (1 if row["kv_dtype"] == "f16" else 16), row
    assert len(own) == 24
    for real, error in estimates.wide_errors(own):
        assert -max(64, 0.15 * real) < error < 0.6 * real


def test_a_large_n_gram_table_stays_on_disk():
    """Qwen3.8-Flash-Next's has 51.2B of the 176.9B parameters that are not its tower's."""
    plan = fit("qwen3.8-flash-next", "m3-ultra-512gb", engine="llama.cpp", weights="Q8_0", seq=4096)
    assert plan.weights_bytes == pytest.approx((176.9e9 - 51.2e9) * 34 / 32, rel=0.01)


@pytest.mark.parametrize("kind", ["dense", "experts", "tied", "predicting"])
def test_each_device_holds_what_llama_fit_params_says(kind, tmp_path):
    """It lists the host first, in whole MiB. With nothing else there, the host has the 16 MiB embedding."""
    path = recorded.write_placeable(tmp_path / "m.gguf", kind)
    for row in (row for row in rows("llama_cpp_placements") if row["kind"] == kind):
        seq, batch = int(row["seq"]), int(row["batch"])
        placed = recorded.placed(path, row["gpus"], seq, batch)
        stages = placed.replica.stages
        weights = [each.weights_bytes // MIB for each in stages]
        caches = [each.pool.allocated_bytes(seq, batch) // MIB for each in stages]
        if stages[0].device.vendor != "cpu":
            weights, caches = [16, *weights], [0, *caches]
        assert " ".join(recorded.flags_of(placed)) == row["flags"]
        assert weights == list(map(int, row["weights_mib"].split()))
        assert caches == list(map(int, row["cache_mib"].split()))


@pytest.mark.parametrize("row", rows("llama_cpp_servers"), ids=lambda row: row["flags"])
def test_the_real_server_s_buffers_for_smollm2(row):
    model = Model.plain(layers=30, query_heads=9, kv_heads=3, head_dim=64, hidden_size=576)
    model = replace(model, vocab_size=49152)
    model = replace(model, weights=Totals(parameters=134_515_008, tied_embeddings=True).spread(model))
    load = Load(int(row["seq"]), int(row["batch"]))
    plan, _, placed = recorded.served(model, *load, row["batched_tokens"], row["kv_dtype"], row["unified"])
    assert plan.allocated_bytes / MIB == pytest.approx(float(row["cache_mib"]), abs=0.01)
    compute_mib = placed.memory.compute_bytes(0, NO_OFFLOAD, load) / MIB
    assert compute_mib == pytest.approx(float(row["compute_mib"]), rel=0.08)


def test_compute_buffers_against_public_logs():
    errors = estimates.buffer_errors("current")
    assert all(estimates.is_near(*each) for each in errors)
    assert all(error >= -0.15 * logged for logged, error in errors)  # which the margin covers


def test_offloaded_speed_on_machines_left_out_of_the_fit():
    assert estimates.median_error(estimates.left_out_ratios()) <= 0.2
    assert estimates.fitted() == pytest.approx((offload.GPU_SLOWDOWN, offload.HOST_EFFICIENCY), rel=0.1)


def test_an_indexer_s_scores_are_in_the_overhead():
    """A public log has 3,736 MiB of compute buffer, and 708 of context."""
    options = {"gpu": "4xrtx-pro-6000-workstation", "ram": "512GiB", "seq": 896_000, "weights": "Q5_K_M"}
    assert answer("glm-5.2", **options).row.overhead_bytes / MIB == pytest.approx(3736 + 708, rel=0.15)


@given(
    model=st.sampled_from(["qwen3-30b-a3b", "gemma3-27b", "qwen3.6-35b-a3b", "glm-4.5-air"]),
    gpu=st.sampled_from(["4060", "rtx-3060-12gb", "2x4060", "3090+rtx-3060-12gb", "4060+4080+4070"]),
    ram=st.sampled_from([None, "8GiB", "64GiB"]),
    seq=st.integers(1, 40_960),
    batch=st.integers(1, 5),
    unified=st.booleans(),
)
def test_a_load_that_fits_is_within_every_device(model, **options):
    plan, engine, placed = answer(model, weights="Q4_K_M", **options)
    seq, batch = plan.seq, plan.batch
    needs = [
        each.pool.allocated_bytes(seq, batch) + each.pool.buffer_bytes(seq, batch) for each in placed.stages
    ]
    spare = [
        each.budget_bytes - each.margin_bytes - need for each, need in zip(placed.stages, needs, strict=True)
    ]
    assert plan.fits == (min(spare) >= 0) == (seq <= plan.max_seq) == (batch <= plan.max_batch)
    assert [index for each in placed.stages for index in each.layers] == list(range(len(engine.model.layers)))


def test_as_few_experts_move_as_it_takes():
    plan, _, placed = answer("qwen3-30b-a3b", gpu="rtx-3060-12gb", ram="32GiB", weights="Q4_K_M", seq="16k")
    one_layer = 3 * 2048 * 768 * 128 * 6.5625 / 8  # at most
    assert (flag(plan, "-ngl"), plan.allocated_bytes) == ("999", 1.5 * GIB)
    assert 0 <= plan.kv_budget_bytes - plan.allocated_bytes - plan.margin_bytes < one_layer
    assert int(flag(plan, "--n-cpu-moe")) == placed.split.offload.experts > 0


def test_faster_ram_decodes_faster():
    slow, fast = (
        fit("qwen3-32b", "4060", ram="32GiB", ram_bandwidth=rate, weights="Q4_K_M", seq="4k")
        for rate in ("40GB/s", "80GB/s")
    )
    assert 1.5 < fast.decode_tokens_per_s / slow.decode_tokens_per_s < 2
    assert 0 < int(flag(fast, "-ngl")) < 64


@pytest.mark.parametrize("engine", ["", "--engine llama.cpp"])
def test_the_host_s_memory_is_offered(engine, cli):
    changes = cli("fit qwen3-30b-a3b --gpu rtx-3060-12gb --weights Q4_K_M --seq 16k --json", engine).json[
        "changes"
    ]
    assert "16GiB" in [each.get("ram") for each in changes]


def test_shared_memory_bounds_and_counts_what_the_server_keeps():
    options = {"engine": "llama.cpp", "weights": "Q4_K_M", "seq": "16k"}
    mac, card = (fit("gemma3-27b", gpu, **options) for gpu in ("m4-32gb", "5090"))
    checkpoint = 52 * (1024 + 512) * 2 * 16 * 128 * 2
    assert (flag(mac, "-ctxcp"), flag(card, "-ctxcp"), flag(card, "-cram")) == ("3", None, None)
    assert mac.overhead_bytes > 3 * checkpoint
    assert 0 < int(flag(mac, "-cram")) * MIB <= mac.kv_budget_bytes - mac.allocated_bytes - mac.margin_bytes


@pytest.mark.parametrize(("gpu", "seq"), [("4080", 4096), ("4090", 32768), ("2x3090", 131072)])
def test_ollama_s_default_context(gpu, seq):
    plan = fit("llama3.1:8b", gpu)
    assert (plan.engine, plan.seq, plan.command) == (
        "ollama",
        seq,
        f"OLLAMA_CONTEXT_LENGTH={seq} ollama serve",
    )


def test_ollama_loads_the_tower_with_any_type():
    seeing, plain = (
        fit(name, "h100", engine="ollama", weights="Q8_0") for name in ("gemma3:27b", "gemma3-27b")
    )
    assert seeing.weights_bytes - plain.weights_bytes == pytest.approx(
        2 * 420e6, rel=0.05
    )  # SigLIP, in 16 bits


@pytest.mark.parametrize(
    ("seq", "batch", "kv_dtype", "logged_mib"),
    [(4096, 1, None, 90.00), (3000, 2, "q8_0", 71.72), (8192, 3, "q4_0", 151.88)],
)
def test_the_real_ollama_s_cache_for_smollm2(seq, batch, kv_dtype, logged_mib):
    model = Model.plain(layers=30, query_heads=9, kv_heads=3, head_dim=64, hidden_size=576)
    plan = fit(model, "3080-10gb", engine="ollama", weights="99MiB", seq=seq, batch=batch, kv_dtype=kv_dtype)
    assert plan.allocated_bytes / MIB == pytest.approx(logged_mib, abs=0.01)


def test_ollama_s_settings_and_limits():
    plan = fit("qwen3-8b", "4090", engine="ollama", seq="8k", batch=2, kv_dtype="q8_0")
    assert plan.command.split()[:-2] == [
        *("OLLAMA_CONTEXT_LENGTH=8192", "OLLAMA_NUM_PARALLEL=2"),
        *("OLLAMA_FLASH_ATTENTION=1", "OLLAMA_KV_CACHE_TYPE=q8_0"),
    ]
    assert plan.reserved_bytes == GIB
    assert fit("qwen3.5-27b", "h100", engine="ollama", seq="4k").max_batch == 1


@pytest.mark.parametrize(
    ("gib", "seq", "micro_batch"), [(80, 4096, 512), (80, 8192, 1024), (80, 65536, 2048), (22, 8192, 512)]
)
def test_ollama_s_micro_batch_grows_with_room(gib, seq, micro_batch):
    gpu = replace(load_hardware("h100"), memory_bytes=gib * GIB)
    assert (
        answer("gemma3-27b", gpu=gpu, engine="ollama", seq=seq).replica.memory.cache.micro_batch
        == micro_batch
    )


@pytest.mark.parametrize("row", rows("llama_cpp_logs"), ids=lambda row: row["model"])
def test_public_logs(row):
    assert llama_cpp_error_mib(row["model"], row) <= 0.02


def test_the_command_names_the_file_and_the_total_context(tmp_path):
    path = write_gguf(tmp_path / "it's $(my) model.gguf", tensors={"token_embd.weight": (32, 64)})
    plan = fit(path, "4090", engine="llama.cpp", seq=1000, batch=3, kv_dtype="q8_0", pp=2)
    assert shlex.split(plan.command) == [
        *("llama-server", "-m", str(path), "-c", "3000", "-np", "3", "-ngl", "999", "-ts", "4,5"),
        *("-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"),
    ]


@pytest.mark.parametrize(
    ("model", "more", "cause"),
    [
        (replace(load_model("deepseek-v4-flash"), family=None), {}, "no rule for how llama.cpp"),
        ("deepseek-v4-flash", {"unified": True}, "leave out --unified"),
        ("llama3-8b", {"kv_dtype": "nvfp4"}, "no nvfp4 cache"),
        ("deepseek-v3", {"kv_dtype": "fp8"}, "no fp8 cache for latent"),
        ("deepseek-v3", {"kv_dtype": "q8_0/f16"}, "cache for latent"),
        ("llama3-8b", {"weights": "int4"}, "try Q8_0, Q6_K"),
        ("llama3-8b", {"tp": 2}, "use --pp 2"),
    ],
)
def test_what_the_rules_do_not_cover_is_refused(model, more, cause):
    with pytest.raises(InputError, match=cause):
        fit(model, "h100", engine="llama.cpp", **more)


def test_the_speed_that_the_real_server_reached_on_two_cores(write):
    """SmolLM2 360M in Q8_0, on a machine with more bandwidth than its cores can use."""
    cpu = "memory: 24 GiB\nbandwidth: 82.4 GB/s\narithmetic: 542.4 GFLOP/s\nvendor: cpu\nshared_memory: true"
    shape = "layers: 32\nquery_heads: 15\nkv_heads: 5\nhead_dim: 64\nhidden_size: 960\nvocab_size: 49152"
    model = write("smol.yaml", f"{shape}\nparameters: 362M\ntied_embeddings: true")
    plan = fit(model, write("cpu.yaml", cpu), engine="llama.cpp", weights="Q8_0", seq=256)
    assert plan.decode_tokens_per_s == pytest.approx(84.0, rel=0.1)
