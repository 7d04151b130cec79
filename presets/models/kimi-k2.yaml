name: Kimi K2
source: https://huggingface.co/moonshotai/Kimi-K2-Instruct
family: deepseek_v3
layers: 61
pattern: [latent]
kinds:
  latent:
  - {kind: latent, query_heads: 64, latent_dim: 512, rope_dim: 64}
max_seq: 131072
hidden_size: 7168
vocab_size: 163840
remote_code: true
rope_scaling: yarn
parameters: 1026408209408
active_parameters: 32861477888
experts: 384
active_experts: 8
stored_bytes: 1028923176960 B
stored_expert_bytes: 1014686023680 B
estimated: true
mlp_width: 18432
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/moonshotai/Kimi-K2-Instruct
  quantization: fp8
  shape: max_seq=131072 hidden_size=7168 vocab_size=163840 experts=384 active_experts=8 mlp_width=18432 expert_width=2048
  outside: replicated=7168 embedding=1174405120 head=1174405120
  blocks:
  - attention=85983232/85983232 replicated=15155200/15171584 mlp=396361728/396361728; kind=latent query_heads=64 latent_dim=512 rope_dim=64
  - attention=85983232/85983232 replicated=17907712/20676608 mlp=44040192/44040192 experts=16911433728/16911433728; kind=latent query_heads=64 latent_dim=512 rope_dim=64
  order: 0 1*60
