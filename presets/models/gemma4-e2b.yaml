name: Gemma 4 E2B
source: https://huggingface.co/google/gemma-4-E2B-it
family: gemma4_text
layers: 35
pattern: [sliding, sliding, sliding, sliding, full, sliding, sliding, sliding, sliding, full, sliding,
  sliding, sliding, sliding, full, shared_sliding, shared_sliding, shared_sliding, shared_sliding, shared_full,
  shared_sliding, shared_sliding, shared_sliding, shared_sliding, shared_full, shared_sliding, shared_sliding,
  shared_sliding, shared_sliding, shared_full, shared_sliding, shared_sliding, shared_sliding, shared_sliding,
  shared_full]
kinds:
  sliding:
  - {kind: attention, query_heads: 8, kv_heads: 1, head_dim: 256, window: 512}
  full:
  - {kind: attention, query_heads: 8, kv_heads: 1, head_dim: 512}
  shared_sliding:
  - {kind: attention, query_heads: 8, kv_heads: 1, head_dim: 256, window: 512, shared: true}
  shared_full:
  - {kind: attention, query_heads: 8, kv_heads: 1, head_dim: 512, shared: true}
max_seq: 131072
hidden_size: 1536
vocab_size: 262144
parameters: 5104297504
encoder_parameters: 475728160
tied_embeddings: true
mlp_width: 12288
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-4-E2B-it
  shape: max_seq=131072 hidden_size=1536 vocab_size=262144 mlp_width=12288 tied_embeddings=1
  outside: replicated=13764352 embedding=2751463424 tower=475728160
  blocks:
  - attention=6291456 kv=786432 replicated=794624 mlp=28311552; kind=attention query_heads=8 kv_heads=1 head_dim=256 window=512
  - attention=12582912 kv=1572864 replicated=795136 mlp=28311552; kind=attention query_heads=8 kv_heads=1 head_dim=512
  - attention=6291456 replicated=794368 mlp=56623104; kind=attention query_heads=8 kv_heads=1 head_dim=256 window=512 shared=True
  - attention=12582912 replicated=794624 mlp=56623104; kind=attention query_heads=8 kv_heads=1 head_dim=512 shared=True
  order: 0*4 1 0*4 1 0*4 1 2*4 3 2*4 3 2*4 3 2*4 3
