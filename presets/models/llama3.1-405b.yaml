name: Llama 3.1 405B
source: https://huggingface.co/meta-llama/Llama-3.1-405B
family: llama
layers: 126
query_heads: 128
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 16384
vocab_size: 128256
rope_scaling: llama3
parameters: 405853388800
mlp_width: 53248
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-3.1-405B
  shape: max_seq=131072 hidden_size=16384 vocab_size=128256 mlp_width=53248
  outside: replicated=16384 embedding=2101346304 head=2101346304
  blocks:
  - attention=536870912 kv=33554432 replicated=32768 mlp=2617245696; kind=attention query_heads=128 kv_heads=8 head_dim=128
  order: 0*126
