name: Qwen3 14B
source: https://huggingface.co/Qwen/Qwen3-14B
family: qwen3
layers: 40
query_heads: 40
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 5120
vocab_size: 151936
parameters: 14768307200
mlp_width: 17408
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-14B
  shape: max_seq=40960 hidden_size=5120 vocab_size=151936 mlp_width=17408
  outside: replicated=5120 embedding=777912320 head=777912320
  blocks:
  - attention=52428800 kv=10485760 replicated=10496 mlp=267386880; kind=attention query_heads=40 kv_heads=8 head_dim=128
  order: 0*40
