name: Llama 3.2 1B
source: https://huggingface.co/meta-llama/Llama-3.2-1B
family: llama
layers: 16
query_heads: 32
kv_heads: 8
head_dim: 64
max_seq: 131072
hidden_size: 2048
vocab_size: 128256
rope_scaling: llama3
parameters: 1235814400
tied_embeddings: true
mlp_width: 8192
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-3.2-1B
  shape: max_seq=131072 hidden_size=2048 vocab_size=128256 mlp_width=8192 tied_embeddings=1
  outside: replicated=2048 embedding=262668288
  blocks:
  - attention=8388608 kv=2097152 replicated=4096 mlp=50331648; kind=attention query_heads=32 kv_heads=8 head_dim=64
  order: 0*16
