name: Qwen2.5 1.5B
source: https://huggingface.co/Qwen/Qwen2.5-1.5B
family: qwen2
layers: 28
query_heads: 12
kv_heads: 2
head_dim: 128
max_seq: 131072
hidden_size: 1536
vocab_size: 151936
parameters: 1543714304
tied_embeddings: true
mlp_width: 8960
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-1.5B
  shape: max_seq=131072 hidden_size=1536 vocab_size=151936 mlp_width=8960 tied_embeddings=1
  outside: replicated=1536 embedding=233373696
  blocks:
  - attention=4720128 kv=786944 replicated=3072 mlp=41287680; kind=attention query_heads=12 kv_heads=2 head_dim=128
  order: 0*28
