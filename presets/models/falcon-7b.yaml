name: Falcon 7B
source: https://huggingface.co/tiiuae/falcon-7b
family: falcon
layers: 32
query_heads: 71
kv_heads: 1
head_dim: 64
max_seq: 2048
hidden_size: 4544
vocab_size: 65024
parameters: 6921720704
tied_embeddings: true
mlp_width: 18176
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/tiiuae/falcon-7b
  shape: max_seq=2048 hidden_size=4544 vocab_size=65024 mlp_width=18176 tied_embeddings=1
  outside: replicated=9088 embedding=295469056
  blocks:
  - attention=41295872 kv=581632 replicated=9088 mlp=165183488; kind=attention query_heads=71 kv_heads=1 head_dim=64
  order: 0*32
