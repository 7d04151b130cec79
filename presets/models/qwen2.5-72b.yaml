name: Qwen2.5 72B
source: https://huggingface.co/Qwen/Qwen2.5-72B
family: qwen2
layers: 80
query_heads: 64
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 8192
vocab_size: 152064
parameters: 72706203648
mlp_width: 29568
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-72B
  shape: max_seq=131072 hidden_size=8192 vocab_size=152064 mlp_width=29568
  outside: replicated=8192 embedding=1245708288 head=1245708288
  blocks:
  - attention=134225920 kv=16779264 replicated=16384 mlp=726663168; kind=attention query_heads=64 kv_heads=8 head_dim=128
  order: 0*80
