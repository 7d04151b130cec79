name: Llama 3.1 8B
source: https://huggingface.co/meta-llama/Llama-3.1-8B
family: llama
layers: 32
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 4096
vocab_size: 128256
rope_scaling: llama3
parameters: 8030261248
mlp_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-3.1-8B
  shape: max_seq=131072 hidden_size=4096 vocab_size=128256 mlp_width=14336
  outside: replicated=4096 embedding=525336576 head=525336576
  blocks:
  - attention=33554432 kv=8388608 replicated=8192 mlp=176160768; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*32
