name: Command R7B
source: https://huggingface.co/CohereLabs/c4ai-command-r7b-12-2024
family: cohere2
layers: 32
pattern: [sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 32, kv_heads: 8, head_dim: 128, window: 4096}
  full:
  - {kind: attention, query_heads: 32, kv_heads: 8, head_dim: 128}
max_seq: 132096
hidden_size: 4096
vocab_size: 256000
parameters: 8028033024
tied_embeddings: true
mlp_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/CohereLabs/c4ai-command-r7b-12-2024
  shape: max_seq=132096 hidden_size=4096 vocab_size=256000 mlp_width=14336 tied_embeddings=1
  outside: replicated=4096 embedding=1048576000
  blocks:
  - attention=33554432 kv=8388608 replicated=4096 mlp=176160768; kind=attention query_heads=32 kv_heads=8 head_dim=128 window=4096
  - attention=33554432 kv=8388608 replicated=4096 mlp=176160768; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
