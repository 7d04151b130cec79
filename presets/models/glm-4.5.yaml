name: GLM-4.5
source: https://huggingface.co/zai-org/GLM-4.5
family: glm4_moe
layers: 92
query_heads: 96
kv_heads: 8
head_dim: 128
prediction_layers:
- - {kind: attention, query_heads: 96, kv_heads: 8, head_dim: 128}
max_seq: 131072
hidden_size: 5120
vocab_size: 151552
parameters: 352797814784
active_parameters: 33632251904
experts: 160
active_experts: 8
mlp_width: 12288
expert_width: 1536
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/zai-org/GLM-4.5
  shape: max_seq=131072 hidden_size=5120 vocab_size=151552 experts=160 active_experts=8 mlp_width=12288 expert_width=1536
  outside: replicated=5120 embedding=775946240 head=775946240
  blocks:
  - attention=125841408 kv=10487808 replicated=10496 mlp=188743680; kind=attention query_heads=96 kv_heads=8 head_dim=128
  - attention=125841408 kv=10487808 replicated=829696 mlp=23592960 experts=3774873600; kind=attention query_heads=96 kv_heads=8 head_dim=128
  order: 0*3 1*89
  predictors:
  - attention=125829120 kv=10485760 replicated=53248000 mlp=23592960 experts=3774873600
