name: Gemma 7B
source: https://huggingface.co/google/gemma-7b
family: gemma
layers: 28
query_heads: 16
kv_heads: 16
head_dim: 256
max_seq: 8192
hidden_size: 3072
vocab_size: 256000
parameters: 8537680896
tied_embeddings: true
mlp_width: 24576
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-7b
  shape: max_seq=8192 hidden_size=3072 vocab_size=256000 mlp_width=24576 tied_embeddings=1
  outside: replicated=3072 embedding=786432000
  blocks:
  - attention=25165824 kv=25165824 replicated=6144 mlp=226492416; kind=attention query_heads=16 kv_heads=16 head_dim=256
  order: 0*28
