name: gpt-oss-20b
source: https://huggingface.co/openai/gpt-oss-20b
family: gpt_oss
layers: 24
pattern: [sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 64, kv_heads: 8, head_dim: 64, window: 128}
  full:
  - {kind: attention, query_heads: 64, kv_heads: 8, head_dim: 64}
max_seq: 131072
hidden_size: 2880
vocab_size: 201088
parameters: 20914757184
active_parameters: 4193246784
experts: 32
active_experts: 4
stored_bytes: 13747322880 B
stored_expert_bytes: 10152345600 B
estimated: true
