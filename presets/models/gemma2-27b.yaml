name: Gemma 2 27B
source: https://huggingface.co/google/gemma-2-27b
family: gemma2
layers: 46
pattern: [sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 32, kv_heads: 16, head_dim: 128, window: 4096}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 16, head_dim: 128}
max_seq: 8192
hidden_size: 4608
vocab_size: 256000
parameters: 27227128320
tied_embeddings: true
mlp_width: 36864
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-2-27b
  shape: max_seq=8192 hidden_size=4608 vocab_size=256000 mlp_width=36864 tied_embeddings=1
  outside: replicated=4608 embedding=1179648000
  blocks:
  - attention=37748736 kv=18874368 replicated=18432 mlp=509607936; kind=attention query_heads=32 kv_heads=16 head_dim=128 window=4096
  - attention=37748736 kv=18874368 replicated=18432 mlp=509607936; kind=attention query_heads=32 kv_heads=16 head_dim=128
  order: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
