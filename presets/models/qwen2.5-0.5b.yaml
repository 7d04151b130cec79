name: Qwen2.5 0.5B
source: https://huggingface.co/Qwen/Qwen2.5-0.5B
family: qwen2
layers: 24
query_heads: 14
kv_heads: 2
head_dim: 64
max_seq: 32768
hidden_size: 896
vocab_size: 151936
parameters: 494032768
tied_embeddings: true
mlp_width: 4864
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-0.5B
  shape: max_seq=32768 hidden_size=896 vocab_size=151936 mlp_width=4864 tied_embeddings=1
  outside: replicated=896 embedding=136134656
  blocks:
  - attention=1606528 kv=229632 replicated=1792 mlp=13074432; kind=attention query_heads=14 kv_heads=2 head_dim=64
  order: 0*24
