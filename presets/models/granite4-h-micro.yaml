name: Granite 4.0 H Micro
source: https://huggingface.co/ibm-granite/granite-4.0-h-micro
family: granitemoehybrid
layers: 40
pattern: [mamba2, mamba2, mamba2, mamba2, mamba2, full, mamba2, mamba2, mamba2, mamba2]
kinds:
  mamba2:
  - {kind: recurrent, mixer: mamba2, inner_dim: 4096, state_dim: 128, groups: 1, conv_kernel: 4}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 8, head_dim: 64}
max_seq: 131072
hidden_size: 2048
vocab_size: 100352
parameters: 3191396096
tied_embeddings: true
mlp_width: 8192
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/ibm-granite/granite-4.0-h-micro
  shape: max_seq=131072 hidden_size=2048 vocab_size=100352 mlp_width=8192 tied_embeddings=1
  outside: replicated=2048 embedding=205520896
  blocks:
  - attention=25843136 replicated=8192 mlp=50331648; kind=recurrent mixer=mamba2 inner_dim=4096 state_dim=128 groups=1 conv_kernel=4
  - attention=8388608 kv=2097152 replicated=4096 mlp=50331648; kind=attention query_heads=32 kv_heads=8 head_dim=64
  order: 0*5 1 0*9 1 0*9 1 0*9 1 0*4
