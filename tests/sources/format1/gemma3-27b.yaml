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
parameters: 27432406640
encoder_parameters: 417940992
tied_embeddings: true
