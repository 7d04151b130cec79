name: Qwen3.5 35B-A3B
source: https://huggingface.co/Qwen/Qwen3.5-35B-A3B
family: qwen3_5_moe_text
layers: 40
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
vocab_size: 248320
parameters: 35107181936
active_parameters: 3454988928
encoder_parameters: 446571248
experts: 256
active_experts: 8
mlp_width: 512
expert_width: 512
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3.5-35B-A3B
  shape: max_seq=262144 hidden_size=2048 vocab_size=248320 experts=256 active_experts=8 mlp_width=512 expert_width=512
  outside: replicated=2048 embedding=508559360 head=508559360 tower=446571248
  blocks:
  - attention=33718336 replicated=530560 mlp=3145728 experts=805306368; kind=recurrent mixer=delta_net inner_dim=4096 state_dim=128 groups=16 conv_kernel=4
  - attention=25165824 kv=2097152 replicated=530944 mlp=3145728 experts=805306368; kind=attention query_heads=16 kv_heads=2 head_dim=256
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
  predictors:
  - attention=25165824 kv=2097152 replicated=8912896 mlp=3145728 experts=805306368
