name: Phi-4
source: https://huggingface.co/microsoft/phi-4
family: phi3
layers: 40
query_heads: 40
kv_heads: 10
head_dim: 128
max_seq: 16384
hidden_size: 5120
vocab_size: 100352
parameters: 14659507200
mlp_width: 17920
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/microsoft/phi-4
  shape: max_seq=16384 hidden_size=5120 vocab_size=100352 mlp_width=17920
  outside: replicated=5120 embedding=513802240 head=513802240
  blocks:
  - attention=52428800 kv=13107200 replicated=10240 mlp=275251200; kind=attention query_heads=40 kv_heads=10 head_dim=128
  order: 0*40
