name: Jamba v0.1
source: https://huggingface.co/ai21labs/Jamba-v0.1
family: jamba
layers: 32
pattern: [mamba, mamba, mamba, mamba, full, mamba, mamba, mamba]
kinds:
  mamba:
  - {kind: recurrent, mixer: mamba, inner_dim: 8192, state_dim: 16, conv_kernel: 4}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 8, head_dim: 128}
max_seq: 262144
hidden_size: 4096
vocab_size: 65536
parameters: 51570323328
active_parameters: 12110311296
experts: 16
active_experts: 2
mlp_width: 14336
expert_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/ai21labs/Jamba-v0.1
  shape: max_seq=262144 hidden_size=4096 vocab_size=65536 experts=16 active_experts=2 mlp_width=14336 expert_width=14336
  outside: replicated=4096 embedding=268435456 head=268435456
  blocks:
  - attention=105308160 replicated=8480 mlp=176160768; kind=recurrent mixer=mamba inner_dim=8192 state_dim=16 conv_kernel=4
  - attention=105308160 replicated=74016 experts=2818572288; kind=recurrent mixer=mamba inner_dim=8192 state_dim=16 conv_kernel=4
  - attention=33554432 kv=8388608 replicated=8192 mlp=176160768; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0 1 0 1 2 1 0 1 0 1 0 1 2 1 0 1 0 1 0 1 2 1 0 1 0 1 0 1 2 1 0 1
