name: Gemma 2 9B
source: https://huggingface.co/google/gemma-2-9b
family: gemma2
layers: 42
pattern: [sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256, window: 4096}
  full:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256}
max_seq: 8192
hidden_size: 3584
vocab_size: 256000
parameters: 9241705984
tied_embeddings: true
mlp_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-2-9b
  shape: max_seq=8192 hidden_size=3584 vocab_size=256000 mlp_width=14336 tied_embeddings=1
  outside: replicated=3584 embedding=917504000
  blocks:
  - attention=29360128 kv=14680064 replicated=14336 mlp=154140672; kind=attention query_heads=16 kv_heads=8 head_dim=256 window=4096
  - attention=29360128 kv=14680064 replicated=14336 mlp=154140672; kind=attention query_heads=16 kv_heads=8 head_dim=256
  order: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
