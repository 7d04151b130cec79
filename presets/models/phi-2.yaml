name: Phi-2
source: https://huggingface.co/microsoft/phi-2
family: phi
layers: 32
query_heads: 32
kv_heads: 32
head_dim: 80
max_seq: 2048
hidden_size: 2560
vocab_size: 51200
parameters: 2779683840
mlp_width: 10240
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/microsoft/phi-2
  shape: max_seq=2048 hidden_size=2560 vocab_size=51200 mlp_width=10240
  outside: replicated=5120 embedding=131072000 head=131123200
  blocks:
  - attention=13112320 kv=13112320 replicated=5120 mlp=52441600; kind=attention query_heads=32 kv_heads=32 head_dim=80
  order: 0*32
