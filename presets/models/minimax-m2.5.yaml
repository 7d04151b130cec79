name: MiniMax-M2.5
source: https://huggingface.co/MiniMaxAI/MiniMax-M2.5
family: minimax_m2
layers: 62
query_heads: 48
kv_heads: 8
head_dim: 128
max_seq: 196608
hidden_size: 3072
vocab_size: 200064
parameters: 228689748992
active_parameters: 11030537216
experts: 256
active_experts: 8
stored_bytes: 229968529408 B
stored_expert_bytes: 224680476672 B
estimated: true
expert_width: 1536
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/MiniMaxAI/MiniMax-M2.5
  quantization: fp8
  shape: max_seq=196608 hidden_size=3072 vocab_size=200064 experts=256 active_experts=8 expert_width=1536
  outside: replicated=3072 embedding=614596608 head=614596608
  blocks:
  - attention=37748736/37748736 kv=6291456/6291456 replicated=799744 experts=3623878656/3623878656; kind=attention query_heads=48 kv_heads=8 head_dim=128
  order: 0*62
