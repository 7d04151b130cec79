name: Gemma 3 27B
source: https://huggingface.co/google/gemma-3-27b-it
family: gemma3_text
layers: 62
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 32, kv_heads: 16, head_dim: 128, window: 1024}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 16, head_dim: 128}
max_seq: 131072
hidden_size: 5376
vocab_size: 262208
rope_scaling: linear
parameters: 27432406640
encoder_parameters: 423060336
tied_embeddings: true
mlp_width: 21504
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-3-27b-it
  shape: max_seq=131072 hidden_size=5376 vocab_size=262208 mlp_width=21504 tied_embeddings=1
  outside: replicated=5376 embedding=1409630208 tower=423060336
  blocks:
  - attention=44040192 kv=22020096 replicated=21760 mlp=346816512; kind=attention query_heads=32 kv_heads=16 head_dim=128 window=1024
  - attention=44040192 kv=22020096 replicated=21760 mlp=346816512; kind=attention query_heads=32 kv_heads=16 head_dim=128
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1 0*2
