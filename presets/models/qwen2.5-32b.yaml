name: Qwen2.5 32B
source: https://huggingface.co/Qwen/Qwen2.5-32B
family: qwen2
layers: 64
query_heads: 40
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 5120
vocab_size: 152064
parameters: 32763876352
mlp_width: 27648
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-32B
  shape: max_seq=131072 hidden_size=5120 vocab_size=152064 mlp_width=27648
  outside: replicated=5120 embedding=778567680 head=778567680
  blocks:
  - attention=52433920 kv=10487808 replicated=10240 mlp=424673280; kind=attention query_heads=40 kv_heads=8 head_dim=128
  order: 0*64
