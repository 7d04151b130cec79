name: GPT-2
source: https://huggingface.co/openai-community/gpt2
family: gpt2
layers: 12
query_heads: 12
kv_heads: 12
head_dim: 64
max_seq: 1024
hidden_size: 768
vocab_size: 50257
parameters: 124439808
tied_embeddings: true
mlp_width: 3072
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/openai-community/gpt2
  shape: max_seq=1024 hidden_size=768 vocab_size=50257 mlp_width=3072 tied_embeddings=1
  outside: replicated=1536 embedding=39383808
  blocks:
  - attention=1181184 kv=1181184 replicated=3072 mlp=4722432; kind=attention query_heads=12 kv_heads=12 head_dim=64
  order: 0*12
