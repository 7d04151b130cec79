name: Mistral 7B v0.1
source: https://huggingface.co/mistralai/Mistral-7B-v0.1
family: mistral
layers: 32
query_heads: 32
kv_heads: 8
head_dim: 128
window: 4096
max_seq: 32768
hidden_size: 4096
vocab_size: 32000
parameters: 7241732096
mlp_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/mistralai/Mistral-7B-v0.1
  shape: max_seq=32768 hidden_size=4096 vocab_size=32000 mlp_width=14336
  outside: replicated=4096 embedding=131072000 head=131072000
  blocks:
  - attention=33554432 kv=8388608 replicated=8192 mlp=176160768; kind=attention query_heads=32 kv_heads=8 head_dim=128 window=4096
  order: 0*32
