name: Qwen2.5 7B
source: https://huggingface.co/Qwen/Qwen2.5-7B-Instruct
family: qwen2
layers: 28
query_heads: 28
kv_heads: 4
head_dim: 128
max_seq: 32768
hidden_size: 3584
vocab_size: 152064
parameters: 7615616512
mlp_width: 18944
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-7B-Instruct
  shape: max_seq=32768 hidden_size=3584 vocab_size=152064 mlp_width=18944
  outside: replicated=3584 embedding=544997376 head=544997376
  blocks:
  - attention=25693696 kv=3671040 replicated=7168 mlp=203685888; kind=attention query_heads=28 kv_heads=4 head_dim=128
  order: 0*28
