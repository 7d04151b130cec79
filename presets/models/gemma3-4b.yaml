name: Gemma 3 4B
source: https://huggingface.co/google/gemma-3-4b-it
family: gemma3_text
layers: 34
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 8, kv_heads: 4, head_dim: 256, window: 1024}
  full:
  - {kind: attention, query_heads: 8, kv_heads: 4, head_dim: 256}
max_seq: 131072
hidden_size: 2560
vocab_size: 262208
rope_scaling: linear
parameters: 4300079472
encoder_parameters: 419816304
tied_embeddings: true
mlp_width: 10240
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-3-4b-it
  shape: max_seq=131072 hidden_size=2560 vocab_size=262208 mlp_width=10240 tied_embeddings=1
  outside: replicated=2560 embedding=671252480 tower=419816304
  blocks:
  - attention=10485760 kv=5242880 replicated=10752 mlp=78643200; kind=attention query_heads=8 kv_heads=4 head_dim=256 window=1024
  - attention=10485760 kv=5242880 replicated=10752 mlp=78643200; kind=attention query_heads=8 kv_heads=4 head_dim=256
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*4
