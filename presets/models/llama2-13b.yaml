name: Llama 2 13B
source: https://huggingface.co/meta-llama/Llama-2-13b-hf
family: llama
layers: 40
query_heads: 40
kv_heads: 40
head_dim: 128
max_seq: 4096
hidden_size: 5120
vocab_size: 32000
parameters: 13015864320
mlp_width: 13824
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-2-13b-hf
  shape: max_seq=4096 hidden_size=5120 vocab_size=32000 mlp_width=13824
  outside: replicated=5120 embedding=163840000 head=163840000
  blocks:
  - attention=52428800 kv=52428800 replicated=10240 mlp=212336640; kind=attention query_heads=40 kv_heads=40 head_dim=128
  order: 0*40
