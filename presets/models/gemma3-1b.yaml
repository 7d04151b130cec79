name: Gemma 3 1B
source: https://huggingface.co/google/gemma-3-1b-it
family: gemma3_text
layers: 26
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 4, kv_heads: 1, head_dim: 256, window: 512}
  full:
  - {kind: attention, query_heads: 4, kv_heads: 1, head_dim: 256}
max_seq: 32768
hidden_size: 1152
vocab_size: 262144
parameters: 999885952
tied_embeddings: true
mlp_width: 6912
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-3-1b-it
  shape: max_seq=32768 hidden_size=1152 vocab_size=262144 mlp_width=6912 tied_embeddings=1
  outside: replicated=1152 embedding=301989888
  blocks:
  - attention=2359296 kv=589824 replicated=5120 mlp=23887872; kind=attention query_heads=4 kv_heads=1 head_dim=256 window=512
  - attention=2359296 kv=589824 replicated=5120 mlp=23887872; kind=attention query_heads=4 kv_heads=1 head_dim=256
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*2
