name: Llama 3.1 70B
source: https://huggingface.co/meta-llama/Llama-3.1-70B
family: llama
layers: 80
query_heads: 64
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 8192
vocab_size: 128256
rope_scaling: llama3
parameters: 70553706496
mlp_width: 28672
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-3.1-70B
  shape: max_seq=131072 hidden_size=8192 vocab_size=128256 mlp_width=28672
  outside: replicated=8192 embedding=1050673152 head=1050673152
  blocks:
  - attention=134217728 kv=16777216 replicated=16384 mlp=704643072; kind=attention query_heads=64 kv_heads=8 head_dim=128
  order: 0*80
