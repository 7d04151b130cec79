name: Qwen3.5 27B
source: https://huggingface.co/Qwen/Qwen3.5-27B
family: qwen3_5_text
layers: 64
pattern: [delta_net, delta_net, delta_net, full]
kinds:
  delta_net:
  - {kind: recurrent, mixer: delta_net, inner_dim: 6144, state_dim: 128, groups: 16, conv_kernel: 4}
  full:
  - {kind: attention, query_heads: 24, kv_heads: 4, head_dim: 256}
prediction_layers:
- - {kind: attention, query_heads: 24, kv_heads: 4, head_dim: 256}
max_seq: 262144
hidden_size: 5120
vocab_size: 248320
parameters: 27356728560
encoder_parameters: 460730096
mlp_width: 17408
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3.5-27B
  shape: max_seq=262144 hidden_size=5120 vocab_size=248320 mlp_width=17408
  outside: replicated=5120 embedding=1271398400 head=1271398400 tower=460730096
  blocks:
  - attention=115875936 replicated=10368 mlp=267386880; kind=recurrent mixer=delta_net inner_dim=6144 state_dim=128 groups=16 conv_kernel=4
  - attention=94371840 kv=10485760 replicated=10752 mlp=267386880; kind=attention query_heads=24 kv_heads=4 head_dim=256
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
  predictors:
  - attention=94371840 kv=10485760 replicated=52428800 mlp=267386880
