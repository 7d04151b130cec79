name: DeepSeek-V2-Lite
source: https://huggingface.co/deepseek-ai/DeepSeek-V2-Lite
family: deepseek_v2
layers: 27
pattern: [latent]
kinds:
  latent:
  - {kind: latent, query_heads: 16, latent_dim: 512, rope_dim: 64}
max_seq: 163840
hidden_size: 2048
vocab_size: 102400
rope_scaling: yarn
parameters: 15706484224
active_parameters: 2661150208
experts: 64
active_experts: 6
mlp_width: 10944
expert_width: 1408
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/deepseek-ai/DeepSeek-V2-Lite
  shape: max_seq=163840 hidden_size=2048 vocab_size=102400 experts=64 active_experts=6 mlp_width=10944 expert_width=1408
  outside: replicated=2048 embedding=209715200 head=209715200
  blocks:
  - attention=12582912 replicated=1184256 mlp=67239936; kind=latent query_heads=16 latent_dim=512 rope_dim=64
  - attention=12582912 replicated=1315328 mlp=17301504 experts=553648128; kind=latent query_heads=16 latent_dim=512 rope_dim=64
  order: 0 1*26
