name: Mistral Nemo 12B
source: https://huggingface.co/mistralai/Mistral-Nemo-Instruct-2407
family: mistral
layers: 40
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 131072
hidden_size: 5120
vocab_size: 131072
parameters: 12247782400
mlp_width: 14336
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/mistralai/Mistral-Nemo-Instruct-2407
  shape: max_seq=131072 hidden_size=5120 vocab_size=131072 mlp_width=14336
  outside: replicated=5120 embedding=671088640 head=671088640
  blocks:
  - attention=41943040 kv=10485760 replicated=10240 mlp=220200960; kind=attention query_heads=32 kv_heads=8 head_dim=128
  order: 0*40
