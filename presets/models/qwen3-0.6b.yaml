name: Qwen3 0.6B
source: https://huggingface.co/Qwen/Qwen3-0.6B
family: qwen3
layers: 28
query_heads: 16
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 1024
vocab_size: 151936
parameters: 596049920
tied_embeddings: true
mlp_width: 3072
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-0.6B
  shape: max_seq=40960 hidden_size=1024 vocab_size=151936 mlp_width=3072 tied_embeddings=1
  outside: replicated=1024 embedding=155582464
  blocks:
  - attention=4194304 kv=2097152 replicated=2304 mlp=9437184; kind=attention query_heads=16 kv_heads=8 head_dim=128
  order: 0*28
