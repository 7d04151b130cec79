name: Llama 2 70B
source: https://huggingface.co/meta-llama/Llama-2-70b-hf
family: llama
layers: 80
query_heads: 64
kv_heads: 8
head_dim: 128
max_seq: 4096
hidden_size: 8192
vocab_size: 32000
parameters: 68976648192
mlp_width: 28672
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-2-70b-hf
  shape: max_seq=4096 hidden_size=8192 vocab_size=32000 mlp_width=28672
  outside: replicated=8192 embedding=262144000 head=262144000
  blocks:
  - attention=134217728 kv=16777216 replicated=16384 mlp=704643072; kind=attention query_heads=64 kv_heads=8 head_dim=128
  order: 0*80
