name: Qwen3 4B
source: https://huggingface.co/Qwen/Qwen3-4B
family: qwen3
layers: 36
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 2560
vocab_size: 151936
parameters: 4022468096
tied_embeddings: true
mlp_width: 9728
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-4B
  shape: max_seq=40960 hidden_size=2560 vocab_size=151936 mlp_width=9728 tied_embeddings=1
  outside: replicated=2560 embedding=388956160
  blocks:
  - attention=20971520 kv=5242880 replicated=5376 mlp=74711040; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*36
