name: Olmo 3 7B
source: https://huggingface.co/allenai/Olmo-3-1025-7B
family: olmo3
layers: 32
pattern: [sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 32, kv_heads: 32, head_dim: 128, window: 4096}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 32, head_dim: 128}
max_seq: 65536
hidden_size: 4096
vocab_size: 100278
rope_scaling: yarn
parameters: 7298011136
mlp_width: 11008
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/allenai/Olmo-3-1025-7B
  shape: max_seq=65536 hidden_size=4096 vocab_size=100278 mlp_width=11008
  outside: replicated=4096 embedding=410738688 head=410738688
  blocks:
  - attention=33554432 kv=33554432 replicated=16384 mlp=135266304; kind=attention query_heads=32 kv_heads=32 head_dim=128 window=4096
  - attention=33554432 kv=33554432 replicated=16384 mlp=135266304; kind=attention query_heads=32 kv_heads=32 head_dim=128
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
