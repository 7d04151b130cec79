name: Qwen3.5 122B-A10B
source: https://huggingface.co/Qwen/Qwen3.5-122B-A10B
family: qwen3_5_moe_text
layers: 48
pattern: [delta_net, delta_net, delta_net, full]
kinds:
  delta_net:
  - {kind: recurrent, mixer: delta_net, inner_dim: 8192, state_dim: 128, groups: 16, conv_kernel: 4}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 2, head_dim: 256}
prediction_layers:
- - {kind: attention, query_heads: 32, kv_heads: 2, head_dim: 256}
max_seq: 262144
hidden_size: 3072
vocab_size: 248320
parameters: 122562817776
active_parameters: 9771288576
encoder_parameters: 451290864
experts: 256
active_experts: 8
mlp_width: 1024
expert_width: 1024
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3.5-122B-A10B
  shape: max_seq=262144 hidden_size=3072 vocab_size=248320 experts=256 active_experts=8 mlp_width=1024 expert_width=1024
  outside: replicated=3072 embedding=762839040 head=762839040 tower=451290864
  blocks:
  - attention=88522880 replicated=795776 mlp=9437184 experts=2415919104; kind=recurrent mixer=delta_net inner_dim=8192 state_dim=128 groups=16 conv_kernel=4
  - attention=75497472 kv=3145728 replicated=796160 mlp=9437184 experts=2415919104; kind=attention query_heads=32 kv_heads=2 head_dim=256
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
  predictors:
  - attention=75497472 kv=3145728 replicated=19660800 mlp=9437184 experts=2415919104
