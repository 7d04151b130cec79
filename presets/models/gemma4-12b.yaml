name: Gemma 4 12B
source: https://huggingface.co/google/gemma-4-12B-it
family: gemma4_unified_text
layers: 48
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256, window: 1024}
  full:
  - {kind: attention, query_heads: 16, kv_heads: 1, head_dim: 512}
max_seq: 262144
hidden_size: 3840
vocab_size: 262144
parameters: 11959730176
encoder_parameters: 52379904
tied_embeddings: true
mlp_width: 15360
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-4-12B-it
  shape: max_seq=262144 hidden_size=3840 vocab_size=262144 mlp_width=15360 tied_embeddings=1
  outside: replicated=3840 embedding=1006632960 tower=52379904
  blocks:
  - attention=31457280 kv=15728640 replicated=15872 mlp=176947200; kind=attention query_heads=16 kv_heads=8 head_dim=256 window=1024
  - attention=62914560 kv=1966080 replicated=16384 mlp=176947200; kind=attention query_heads=16 kv_heads=1 head_dim=512
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1
