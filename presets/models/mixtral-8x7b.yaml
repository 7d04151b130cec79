name: Mixtral 8x7B
source: https://huggingface.co/mistralai/Mixtral-8x7B-v0.1
family: mixtral
layers: 32
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 32768
hidden_size: 4096
vocab_size: 32000
parameters: 46702792704
active_parameters: 12879925248
experts: 8
active_experts: 2
expert_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/mistralai/Mixtral-8x7B-v0.1
  shape: max_seq=32768 hidden_size=4096 vocab_size=32000 experts=8 active_experts=2 expert_width=14336
  outside: replicated=4096 embedding=131072000 head=131072000
  blocks:
  - attention=33554432 kv=8388608 replicated=40960 experts=1409286144; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*32
