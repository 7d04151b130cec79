name: OPT-13B
source: https://huggingface.co/facebook/opt-13b
family: opt
layers: 40
query_heads: 40
kv_heads: 40
head_dim: 128
max_seq: 2048
hidden_size: 5120
vocab_size: 50272
parameters: 12853473280
tied_embeddings: true
mlp_width: 20480
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/facebook/opt-13b
  shape: max_seq=2048 hidden_size=5120 vocab_size=50272 mlp_width=20480 tied_embeddings=1
  outside: replicated=10240 embedding=267888640
  blocks:
  - attention=52439040 kv=52439040 replicated=20480 mlp=209740800; kind=attention query_heads=40 kv_heads=40 head_dim=128
  order: 0*40
