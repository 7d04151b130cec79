name: Qwen2.5 14B
source: https://huggingface.co/Qwen/Qwen2.5-14B
family: qwen2
layers: 48
query_heads: 40
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 5120
vocab_size: 152064
parameters: 14770033664
mlp_width: 13824
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-14B
  shape: max_seq=131072 hidden_size=5120 vocab_size=152064 mlp_width=13824
  outside: replicated=5120 embedding=778567680 head=778567680
  blocks:
  - attention=52433920 kv=10487808 replicated=10240 mlp=212336640; kind=attention query_heads=40 kv_heads=8 head_dim=128
  order: 0*48
