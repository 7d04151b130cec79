name: Phi-3 mini 4k
source: https://huggingface.co/microsoft/Phi-3-mini-4k-instruct
family: phi3
layers: 32
query_heads: 32
kv_heads: 32
head_dim: 96
window: 2047
max_seq: 4096
hidden_size: 3072
vocab_size: 32064
parameters: 3821079552
mlp_width: 8192
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/microsoft/Phi-3-mini-4k-instruct
  shape: max_seq=4096 hidden_size=3072 vocab_size=32064 mlp_width=8192
  outside: replicated=3072 embedding=98500608 head=98500608
  blocks:
  - attention=18874368 kv=18874368 replicated=6144 mlp=75497472; kind=attention query_heads=32 kv_heads=32 head_dim=96 window=2047
  order: 0*32
