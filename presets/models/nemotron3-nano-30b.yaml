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
mlp_width: 3712
expert_width: 1856
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
  shape: max_seq=262144 hidden_size=2688 vocab_size=131072 experts=128 active_experts=6 mlp_width=3712 expert_width=1856
  outside: replicated=2688 embedding=352321536 head=352321536
  blocks:
  - attention=38738112 replicated=6784; kind=recurrent mixer=mamba2 inner_dim=4096 state_dim=128 groups=8 conv_kernel=4
  - replicated=346752 mlp=19955712 experts=1277165568
  - attention=22020096 kv=1376256 replicated=2688; kind=attention query_heads=32 kv_heads=2 head_dim=128
  order: 0 1 0 1 0 2 1 0 1 0 1 0 2 1 0 1 0 1 0 2 1 0 1 0 1 0 2 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 2 1 0 1 0 1 0 1 0 1
