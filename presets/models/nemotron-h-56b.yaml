name: Nemotron-H 56B
source: https://huggingface.co/nvidia/Nemotron-H-56B-Base-8K
family: nemotron_h
layers: 118
pattern: [mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached,
  mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2,
  uncached, mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached,
  mamba2, uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2,
  uncached, mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached,
  mamba2, uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2,
  uncached, mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached,
  mamba2, full, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2,
  full, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, uncached, mamba2, full,
  uncached, mamba2, uncached, mamba2, uncached]
kinds:
  mamba2:
  - {kind: recurrent, mixer: mamba2, inner_dim: 16384, state_dim: 256, groups: 8, conv_kernel: 4}
  uncached: []
  full:
  - {kind: attention, query_heads: 64, kv_heads: 8, head_dim: 128}
max_seq: 8192
hidden_size: 8192
vocab_size: 131072
parameters: 56324350464
mlp_width: 32768
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/nvidia/Nemotron-H-56B-Base-8K
  shape: max_seq=8192 hidden_size=8192 vocab_size=131072 mlp_width=32768
  outside: replicated=8192 embedding=1073741824 head=1073741824
  blocks:
  - attention=438407936 replicated=24576; kind=recurrent mixer=mamba2 inner_dim=16384 state_dim=256 groups=8 conv_kernel=4
  - replicated=8192 mlp=536870912
  - attention=134217728 kv=16777216 replicated=8192; kind=attention query_heads=64 kv_heads=8 head_dim=128
  order: 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1 0 1
