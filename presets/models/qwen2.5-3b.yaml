name: Qwen2.5 3B
source: https://huggingface.co/Qwen/Qwen2.5-3B
family: qwen2
layers: 36
query_heads: 16
kv_heads: 2
head_dim: 128
max_seq: 32768
hidden_size: 2048
vocab_size: 151936
parameters: 3085938688
tied_embeddings: true
mlp_width: 11008
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/Qwen/Qwen2.5-3B
  shape: max_seq=32768 hidden_size=2048 vocab_size=151936 mlp_width=11008 tied_embeddings=1
  outside: replicated=2048 embedding=311164928
  blocks:
  - attention=8390656 kv=1049088 replicated=4096 mlp=67633152; kind=attention query_heads=16 kv_heads=2 head_dim=128
  order: 0*36
