name: Qwen3 30B-A3B
source: https://huggingface.co/Qwen/Qwen3-30B-A3B
family: qwen3_moe
layers: 48
query_heads: 32
kv_heads: 4
head_dim: 128
max_seq: 40960
hidden_size: 2048
vocab_size: 151936
parameters: 30532122624
active_parameters: 3353032704
experts: 128
active_experts: 8
expert_width: 768
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-30B-A3B
  shape: max_seq=40960 hidden_size=2048 vocab_size=151936 experts=128 active_experts=8 expert_width=768
  outside: replicated=2048 embedding=311164928 head=311164928
  blocks:
  - attention=16777216 kv=2097152 replicated=266496 experts=603979776; kind=attention query_heads=32 kv_heads=4 head_dim=128
  order: 0*48
