name: Nemotron 3 Nano 30B-A3B
source: https://huggingface.co/nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
family: nemotron_h
layers: 52
pattern: [mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached,
  mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached,
  mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached,
  mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2,
  uncached]
kinds:
  mamba2:
  - {kind: recurrent, mixer: mamba2, inner_dim: 4096, state_dim: 128, groups: 8, conv_kernel: 4}
  uncached: []
  full:
  - {kind: attention, query_heads: 32, kv_heads: 2, head_dim: 128}
max_seq: 262144
hidden_size: 2688
vocab_size: 131072
parameters: 31577937344
active_parameters: 3580073408
experts: 128
active_experts: 6
