name: DeepSeek-V3
source: https://huggingface.co/deepseek-ai/DeepSeek-V3
family: deepseek_v3
layers: 61
pattern: [latent]
kinds:
  latent:
  - {kind: latent, query_heads: 128, latent_dim: 512, rope_dim: 64}
max_seq: 163840
hidden_size: 7168
vocab_size: 129280
parameters: 671026404352
active_parameters: 37552282624
experts: 256
active_experts: 8
stored_bytes: 672985186304 B
stored_expert_bytes: 653908770816 B
estimated: true
