name: Qwen3 1.7B
source: https://huggingface.co/Qwen/Qwen3-1.7B
family: qwen3
layers: 28
query_heads: 16
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 2048
vocab_size: 151936
parameters: 1720574976
tied_embeddings: true
mlp_width: 6144
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-1.7B
  shape: max_seq=40960 hidden_size=2048 vocab_size=151936 mlp_width=6144 tied_embeddings=1
  outside: replicated=2048 embedding=311164928
  blocks:
  - attention=8388608 kv=4194304 replicated=4352 mlp=37748736; kind=attention query_heads=16 kv_heads=8 head_dim=128
  order: 0*28
