name: Qwen3-Next 80B-A3B
source: https://huggingface.co/Qwen/Qwen3-Next-80B-A3B-Instruct
family: qwen3_next
layers: 48
pattern: [delta_net, delta_net, delta_net, full]
kinds:
  delta_net:
  - {kind: recurrent, mixer: delta_net, inner_dim: 4096, state_dim: 128, groups: 16, conv_kernel: 4}
  full:
  - {kind: attention, query_heads: 16, kv_heads: 2, head_dim: 256}
prediction_layers:
- - {kind: attention, query_heads: 16, kv_heads: 2, head_dim: 256}
max_seq: 262144
hidden_size: 2048
vocab_size: 151936
parameters: 79674391296
active_parameters: 3874929408
experts: 512
active_experts: 10
mlp_width: 512
expert_width: 512
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3-Next-80B-A3B-Instruct
  shape: max_seq=262144 hidden_size=2048 vocab_size=151936 experts=512 active_experts=10 mlp_width=512 expert_width=512
  outside: replicated=2048 embedding=311164928 head=311164928
  blocks:
  - attention=33718336 replicated=1054848 mlp=3145728 experts=1610612736; kind=recurrent mixer=delta_net inner_dim=4096 state_dim=128 groups=16 conv_kernel=4
  - attention=25165824 kv=2097152 replicated=1055232 mlp=3145728 experts=1610612736; kind=attention query_heads=16 kv_heads=2 head_dim=256
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
  predictors:
  - attention=25165824 kv=2097152 replicated=9437184 mlp=3145728 experts=1610612736
