name: Qwen3 32B
source: https://huggingface.co/Qwen/Qwen3-32B
family: qwen3
layers: 64
query_heads: 64
kv_heads: 8
head_dim: 128
max_seq: 40960
hidden_size: 5120
vocab_size: 151936
parameters: 32762123264
mlp_width: 25600
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-32B
  shape: max_seq=40960 hidden_size=5120 vocab_size=151936 mlp_width=25600
  outside: replicated=5120 embedding=777912320 head=777912320
  blocks:
  - attention=83886080 kv=10485760 replicated=10496 mlp=393216000; kind=attention query_heads=64 kv_heads=8 head_dim=128
  order: 0*64
