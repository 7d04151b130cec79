# Every target makes the environment that it needs, so a fresh machine needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest gpu-check benchmark race accuracy differential quality fit-overhead fit-speed \
	defaults oracle-vllm oracle-sglang oracle-llama-cpp oracle-quantize

demo: .venv/base
	$(BIN)/gqa-calc llama2-70b --seq 4096

test: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

# The tests of the extras, on the oldest releases that pyproject.toml admits.
test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest tests/probe tests/checkpoints
	.venv-lowest/bin/pytest tests/cli/test_sweep.py -k plot

# Needs a CUDA or ROCm GPU.
gpu-check: .venv/dev
	$(BIN)/python -m tests.benchmarks.gpu

# Figures in the docs

benchmark: .venv/dev
	$(BIN)/python -m tests.benchmarks.commands
	$(BIN)/python -m tests.benchmarks.quantizations
	$(BIN)/python -m tests.benchmarks.plan

race: .venv/dev
	$(BIN)/pip install --quiet onnx onnxruntime llama-cpp-python
	$(BIN)/python -m tests.benchmarks.kernel

accuracy: .venv/dev
	$(BIN)/python -m tests.oracles.accuracy
	$(BIN)/python -m tests.oracles.llama_cpp_accuracy

differential: .venv/dev
	$(BIN)/python -m tests.oracles.differential

# ARGS names the model and the texts, as in docs/conversion.md.
quality: .venv/dev
	$(BIN)/python -m tests.benchmarks.quality $(ARGS)

# Constants that are fitted to published figures

fit-overhead: .venv/dev
	$(BIN)/python -m tests.oracles.fit_overhead

fit-speed: .venv/dev
	$(BIN)/python -m tests.oracles.fit_speed

# Files that are recorded from other programs

defaults: .venv/dev
	$(BIN)/python -m tests.oracles.record_defaults

# CONFIGS=FOLDER takes each preset's config.json from FOLDER/PRESET/, in place of the hub.
oracle-vllm oracle-sglang: oracle-%: .venv-servers/ready
	.venv-servers/bin/python -m tests.oracles.record_servers $*

# Needs a build of llama.cpp with the RPC backend on PATH.
oracle-llama-cpp: .venv/dev
	$(BIN)/python -m tests.oracles.record_llama_cpp

# Needs llama.cpp's llama-quantize on PATH.
oracle-quantize: .venv/dev
	$(BIN)/python -m tests.oracles.record_quantize

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet --editable . gguf hypothesis pandas pytest \
		$$(grep -E '^(plot|probe|torch) =' pyproject.toml | grep -oE '[a-z_]+>=[0-9.]+' | sed 's/>=/==/')
	touch $@

# Only what the engines' start-up code imports, so that it runs without a GPU.
.venv-servers/ready:
	$(PYTHON) -m venv .venv-servers
	.venv-servers/bin/pip install --quiet --editable . torch==2.13.0 transformers==5.27.1 aiohttp anthropic blake3 \
		cachetools cbor2 cloudpickle einops "fastapi<0.137" ijson jsonschema lark==1.2.2 loguru meteorjson \
		mistral_common msgspec nvidia-ml-py openai orjson oss-harmony partial-json-parser pillow \
		prometheus_client protobuf psutil py-cpuinfo pybase64 python-json-logger python-multipart pyzmq \
		requests sentencepiece setproctitle tiktoken triton uvicorn uvloop watchfiles
	.venv-servers/bin/pip install --quiet --no-deps vllm==0.36.0 sglang==1.0.1 compressed-tensors==0.20.1
	touch $@
