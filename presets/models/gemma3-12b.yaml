name: Gemma 3 12B
source: https://huggingface.co/google/gemma-3-12b-it
family: gemma3_text
layers: 48
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256, window: 1024}
  full:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256}
max_seq: 131072
hidden_size: 3840
vocab_size: 262208
rope_scaling: linear
parameters: 12187325040
encoder_parameters: 421290864
tied_embeddings: true
mlp_width: 15360
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-3-12b-it
  shape: max_seq=131072 hidden_size=3840 vocab_size=262208 mlp_width=15360 tied_embeddings=1
  outside: replicated=3840 embedding=1006878720 tower=421290864
  blocks:
  - attention=31457280 kv=15728640 replicated=15872 mlp=176947200; kind=attention query_heads=16 kv_heads=8 head_dim=256 window=1024
  - attention=31457280 kv=15728640 replicated=15872 mlp=176947200; kind=attention query_heads=16 kv_heads=8 head_dim=256
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1
