name: gpt-oss-120b
source: https://huggingface.co/openai/gpt-oss-120b
family: gpt_oss
layers: 36
pattern: [sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 64, kv_heads: 8, head_dim: 64, window: 128}
  full:
  - {kind: attention, query_heads: 64, kv_heads: 8, head_dim: 64}
max_seq: 131072
hidden_size: 2880
vocab_size: 201088
rope_scaling: yarn
parameters: 116829156672
active_parameters: 5711982912
experts: 128
active_experts: 4
stored_bytes: 65248815744 B
stored_expert_bytes: 60993699840 B
estimated: true
expert_width: 2880
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/openai/gpt-oss-120b
  quantization: mxfp4
  shape: max_seq=131072 hidden_size=2880 vocab_size=201088 experts=128 active_experts=4 expert_width=2880
  outside: replicated=2880 embedding=579133440 head=579133440
  blocks:
  - attention=23600000 kv=2950144 replicated=374528 experts=3186155520/1694269440; kind=attention query_heads=64 kv_heads=8 head_dim=64 window=128
  - attention=23600000 kv=2950144 replicated=374528 experts=3186155520/1694269440; kind=attention query_heads=64 kv_heads=8 head_dim=64
  order: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
