name: DeepSeek-V3.2
source: https://huggingface.co/deepseek-ai/DeepSeek-V3.2
family: deepseek_v32
layers: 61
pattern: [latent_indexed]
kinds:
  latent_indexed:
  - {kind: latent, query_heads: 128, latent_dim: 512, top_k: 2048, rope_dim: 64}
  - {kind: indexer, head_dim: 128}
prediction_layers:
- - {kind: latent, query_heads: 128, latent_dim: 512, top_k: 2048, rope_dim: 64}
  - {kind: indexer, head_dim: 128}
max_seq: 163840
hidden_size: 7168
vocab_size: 129280
rope_scaling: yarn
parameters: 671877929216
active_parameters: 38403807488
experts: 256
active_experts: 8
stored_bytes: 673866723840 B
stored_expert_bytes: 653908770816 B
estimated: true
mlp_width: 18432
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/deepseek-ai/DeepSeek-V3.2
  quantization: fp8
  shape: max_seq=163840 hidden_size=7168 vocab_size=129280 experts=256 active_experts=8 mlp_width=18432 expert_width=2048
  outside: replicated=7168 embedding=926679040 head=926679040
  blocks:
  - attention=171966464/171966464 replicated=29114624/29590016 mlp=396361728/396361728; kind=latent query_heads=128 latent_dim=512 top_k=2048 rope_dim=64; kind=indexer head_dim=128
  - attention=171966464/171966464 replicated=30949632/33260032 mlp=44040192/44040192 experts=11274289152/11274289152; kind=latent query_heads=128 latent_dim=512 top_k=2048 rope_dim=64; kind=indexer head_dim=128
  order: 0*3 1*58
  predictors:
  - attention=171966464/171966464 replicated=133234688/237830144 mlp=44040192/44040192 experts=11274289152/11274289152
