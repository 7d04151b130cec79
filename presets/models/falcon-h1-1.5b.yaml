name: Falcon-H1 1.5B
source: https://huggingface.co/tiiuae/Falcon-H1-1.5B-Base
family: falcon_h1
layers: 24
pattern: [full_mamba2]
kinds:
  full_mamba2:
  - {kind: attention, query_heads: 8, kv_heads: 2, head_dim: 128}
  - {kind: recurrent, mixer: mamba2, inner_dim: 3072, state_dim: 256, groups: 1, conv_kernel: 4}
max_seq: 131072
hidden_size: 2048
vocab_size: 65536
parameters: 1554859392
mlp_width: 4608
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/tiiuae/Falcon-H1-1.5B-Base
  shape: max_seq=131072 hidden_size=2048 vocab_size=65536 mlp_width=4608
  outside: replicated=2048 embedding=134217728 head=134217728
  blocks:
  - attention=24233616 kv=1048576 replicated=7168 mlp=28311552; kind=attention query_heads=8 kv_heads=2 head_dim=128; kind=recurrent mixer=mamba2 inner_dim=3072 state_dim=256 groups=1 conv_kernel=4
  order: 0*24
