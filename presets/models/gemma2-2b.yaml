name: Gemma 2 2B
source: https://huggingface.co/google/gemma-2-2b-it
family: gemma2
layers: 26
pattern: [sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 8, kv_heads: 4, head_dim: 256, window: 4096}
  full:
  - {kind: attention, query_heads: 8, kv_heads: 4, head_dim: 256}
max_seq: 8192
hidden_size: 2304
vocab_size: 256000
parameters: 2614341888
tied_embeddings: true
mlp_width: 9216
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-2-2b-it
  shape: max_seq=8192 hidden_size=2304 vocab_size=256000 mlp_width=9216 tied_embeddings=1
  outside: replicated=2304 embedding=589824000
  blocks:
  - attention=9437184 kv=4718592 replicated=9216 mlp=63700992; kind=attention query_heads=8 kv_heads=4 head_dim=256 window=4096
  - attention=9437184 kv=4718592 replicated=9216 mlp=63700992; kind=attention query_heads=8 kv_heads=4 head_dim=256
  order: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
