name: Qwen3.8-Flash-Next
source: https://huggingface.co/Qwen/Qwen3.8-Flash-Next
family: qwen4_exp_text
layers: 48
pattern: [delta_net, delta_net_2, delta_net, full_indexed, delta_net, delta_net, delta_net, full_indexed,
  delta_net, delta_net, delta_net, full_indexed, delta_net, delta_net, delta_net, full_indexed, delta_net,
  delta_net, delta_net, full_indexed, delta_net, delta_net, delta_net, full_indexed, delta_net, delta_net,
  delta_net, full_indexed, delta_net, delta_net, delta_net, full_indexed, delta_net, delta_net, delta_net,
  full_indexed, delta_net, delta_net, delta_net, full_indexed, delta_net, delta_net, delta_net, full_indexed,
  delta_net, delta_net, delta_net, full_indexed]
kinds:
  delta_net:
  - {kind: recurrent, mixer: delta_net, inner_dim: 6144, state_dim: 128, groups: 16, conv_kernel: 4}
  delta_net_2:
  - {kind: recurrent, mixer: delta_net, inner_dim: 6144, state_dim: 128, groups: 16, conv_kernel: 4}
  - {kind: buffer, bytes: 184336}
  full_indexed:
  - {kind: attention, query_heads: 24, kv_heads: 2, head_dim: 256, top_k: 2048}
  - {kind: indexer, head_dim: 128, ratio: 4}
  - {kind: buffer, bytes: 2048}
prediction_layers:
- - {kind: attention, query_heads: 24, kv_heads: 2, head_dim: 256, top_k: 2048}
  - {kind: indexer, head_dim: 128, ratio: 4}
  - {kind: buffer, bytes: 2048}
max_seq: 262144
hidden_size: 2560
vocab_size: 248320
parameters: 177336217600
active_parameters: 58453688320
encoder_parameters: 445870080
experts: 512
active_experts: 10
estimated: true
mlp_width: 640
expert_width: 640
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen3.8-Flash-Next
  shape: max_seq=262144 hidden_size=2560 vocab_size=248320 experts=512 active_experts=10 mlp_width=640 expert_width=640
  outside: embedding=635699200 head=635699200 tower=445870080
  blocks:
  - attention=57712640 replicated=14417920 mlp=4915200 experts=2516582400; kind=recurrent mixer=delta_net inner_dim=6144 state_dim=128 groups=16 conv_kernel=4
  - attention=57712640 replicated=14417920 mlp=4915200 experts=2516582400 embedding=51200000000; kind=recurrent mixer=delta_net inner_dim=6144 state_dim=128 groups=16 conv_kernel=4; kind=buffer bytes=184336
  - attention=47185920 kv=2621440 replicated=16056320 mlp=4915200 experts=2516582400; kind=attention query_heads=24 kv_heads=2 head_dim=256 top_k=2048; kind=indexer head_dim=128 ratio=4; kind=buffer bytes=2048
  order: 0 1 0 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2 0*3 2
  predictors:
  - attention=47185920 kv=2621440 replicated=16056320 mlp=4915200 experts=2516582400
