name: Qwen3 235B-A22B
source: https://huggingface.co/Qwen/Qwen3-235B-A22B
family: qwen3_moe
layers: 94
query_heads: 64
kv_heads: 4
head_dim: 128
max_seq: 40960
hidden_size: 4096
vocab_size: 151936
parameters: 235093634560
active_parameters: 22190763520
experts: 128
active_experts: 8
expert_width: 1536
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-235B-A22B
  shape: max_seq=40960 hidden_size=4096 vocab_size=151936 experts=128 active_experts=8 expert_width=1536
  outside: replicated=4096 embedding=622329856 head=622329856
  blocks:
  - attention=67108864 kv=4194304 replicated=532736 experts=2415919104; kind=attention query_heads=64 kv_heads=4 head_dim=128
  order: 0*94
