name: Qwen3 8B
source: https://huggingface.co/Qwen/Qwen3-8B
family: qwen3
layers: 36
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 4096
vocab_size: 151936
parameters: 8190735360
mlp_width: 12288
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-8B
  shape: max_seq=40960 hidden_size=4096 vocab_size=151936 mlp_width=12288
  outside: replicated=4096 embedding=622329856 head=622329856
  blocks:
  - attention=33554432 kv=8388608 replicated=8448 mlp=150994944; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*36
