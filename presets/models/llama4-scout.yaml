name: Llama 4 Scout
source: https://huggingface.co/meta-llama/Llama-4-Scout-17B-16E-Instruct
family: llama4_text
layers: 48
pattern: [chunked, chunked, chunked, full]
kinds:
  chunked:
  - {kind: attention, query_heads: 40, kv_heads: 8, head_dim: 128, window: 8192, chunked: true}
  full:
  - {kind: attention, query_heads: 40, kv_heads: 8, head_dim: 128}
max_seq: 10485760
hidden_size: 5120
vocab_size: 202048
rope_scaling: llama3
parameters: 108641793536
active_parameters: 17172894720
encoder_parameters: 871932416
experts: 16
active_experts: 1
mlp_width: 8192
expert_width: 8192
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/meta-llama/Llama-4-Scout-17B-16E-Instruct
  shape: max_seq=10485760 hidden_size=5120 vocab_size=202048 experts=16 active_experts=1 mlp_width=8192 expert_width=8192
  outside: replicated=5120 embedding=1034485760 head=1034485760 tower=871932416
  blocks:
  - attention=52428800 kv=10485760 replicated=92160 mlp=125829120 experts=2013265920; kind=attention query_heads=40 kv_heads=8 head_dim=128 window=8192 chunked=True
  - attention=52428800 kv=10485760 replicated=92160 mlp=125829120 experts=2013265920; kind=attention query_heads=40 kv_heads=8 head_dim=128
  order: 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1 0*3 1
