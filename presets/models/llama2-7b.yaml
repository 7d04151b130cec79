name: Llama 2 7B
source: https://huggingface.co/meta-llama/Llama-2-7b-hf
family: llama
layers: 32
query_heads: 32
kv_heads: 32
head_dim: 128
max_seq: 4096
hidden_size: 4096
vocab_size: 32000
parameters: 6738415616
mlp_width: 11008
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-2-7b-hf
  shape: max_seq=4096 hidden_size=4096 vocab_size=32000 mlp_width=11008
  outside: replicated=4096 embedding=131072000 head=131072000
  blocks:
  - attention=33554432 kv=33554432 replicated=8192 mlp=135266304; kind=attention query_heads=32 kv_heads=32 head_dim=128
  order: 0*32
