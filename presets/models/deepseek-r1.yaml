name: DeepSeek-R1
source: https://huggingface.co/deepseek-ai/DeepSeek-R1
family: deepseek_v3
layers: 61
pattern: [latent]
kinds:
  latent:
  - {kind: latent, query_heads: 128, latent_dim: 512, rope_dim: 64}
prediction_layers:
- - {kind: latent, query_heads: 128, latent_dim: 512, rope_dim: 64}
max_seq: 163840
hidden_size: 7168
vocab_size: 129280
rope_scaling: yarn
parameters: 671026404352
active_parameters: 37552282624
experts: 256
active_experts: 8
stored_bytes: 672987199488 B
stored_expert_bytes: 653908770816 B
estimated: true
mlp_width: 18432
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/deepseek-ai/DeepSeek-R1
  quantization: fp8
  shape: max_seq=163840 hidden_size=7168 vocab_size=129280 experts=256 active_experts=8 mlp_width=18432 expert_width=2048
  outside: replicated=7168 embedding=926679040 head=926679040
  blocks:
  - attention=171966464/171966464 replicated=15155200/15171584 mlp=396361728/396361728; kind=latent query_heads=128 latent_dim=512 rope_dim=64
  - attention=171966464/171966464 replicated=16990208/18841600 mlp=44040192/44040192 experts=11274289152/11274289152; kind=latent query_heads=128 latent_dim=512 rope_dim=64
  order: 0*3 1*58
  predictors:
  - attention=171966464/171966464 replicated=119734272/224329728 mlp=44040192/44040192 experts=11274289152/11274289152
