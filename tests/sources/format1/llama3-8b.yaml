name: Llama 3 8B
source: https://huggingface.co/meta-llama/Meta-Llama-3-8B
family: llama
layers: 32
query_heads: 32
kv_heads: 8
head_dim: 128
max_seq: 8192
hidden_size: 4096
vocab_size: 128256
parameters: 8030261248
