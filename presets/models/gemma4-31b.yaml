name: Gemma 4 31B
source: https://huggingface.co/google/gemma-4-31B-it
family: gemma4_text
layers: 60
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 32, kv_heads: 16, head_dim: 256, window: 1024}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 4, head_dim: 512}
max_seq: 262144
hidden_size: 5376
vocab_size: 262144
parameters: 31273086512
encoder_parameters: 575741232
tied_embeddings: true
mlp_width: 21504
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-4-31B-it
  shape: max_seq=262144 hidden_size=5376 vocab_size=262144 mlp_width=21504 tied_embeddings=1
  outside: replicated=5376 embedding=1409286144 tower=575741232
  blocks:
  - attention=88080384 kv=44040192 replicated=22016 mlp=346816512; kind=attention query_heads=32 kv_heads=16 head_dim=256 window=1024
  - attention=176160768 kv=11010048 replicated=22528 mlp=346816512; kind=attention query_heads=32 kv_heads=4 head_dim=512
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1
