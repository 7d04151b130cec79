name: Llama 3.2 3B
source: https://huggingface.co/meta-llama/Llama-3.2-3B
family: llama
layers: 28
query_heads: 24
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 3072
vocab_size: 128256
rope_scaling: llama3
parameters: 3212749824
tied_embeddings: true
mlp_width: 8192
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-3.2-3B
  shape: max_seq=131072 hidden_size=3072 vocab_size=128256 mlp_width=8192 tied_embeddings=1
  outside: replicated=3072 embedding=394002432
  blocks:
  - attention=18874368 kv=6291456 replicated=6144 mlp=75497472; kind=attention query_heads=24 kv_heads=8 head_dim=128
  order: 0*28
