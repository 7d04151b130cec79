name: GLM-4.5-Air
source: https://huggingface.co/zai-org/GLM-4.5-Air
family: glm4_moe
layers: 46
query_heads: 96
kv_heads: 8
head_dim: 128
prediction_layers:
- - {kind: attention, query_heads: 96, kv_heads: 8, head_dim: 128}
max_seq: 131072
hidden_size: 4096
vocab_size: 151552
parameters: 106852245504
active_parameters: 13424123904
experts: 128
active_experts: 8
mlp_width: 10944
expert_width: 1408
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/zai-org/GLM-4.5-Air
  shape: max_seq=131072 hidden_size=4096 vocab_size=151552 experts=128 active_experts=8 mlp_width=10944 expert_width=1408
  outside: replicated=4096 embedding=620756992 head=620756992
  blocks:
  - attention=100675584 kv=8390656 replicated=8192 mlp=134479872; kind=attention query_heads=96 kv_heads=8 head_dim=128
  - attention=100675584 kv=8390656 replicated=532480 mlp=17301504 experts=2214592512; kind=attention query_heads=96 kv_heads=8 head_dim=128
  order: 0 1*45
  predictors:
  - attention=100663296 kv=8388608 replicated=34078720 mlp=17301504 experts=2214592512
