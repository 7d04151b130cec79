name: GLM-4.7-Flash
source: https://huggingface.co/zai-org/GLM-4.7-Flash
family: glm4_moe_lite
layers: 47
pattern: [latent]
kinds:
  latent:
  - {kind: latent, query_heads: 20, latent_dim: 512, rope_dim: 64}
prediction_layers:
- - {kind: latent, query_heads: 20, latent_dim: 512, rope_dim: 64}
max_seq: 202752
hidden_size: 2048
vocab_size: 154880
parameters: 29943390976
active_parameters: 3896763136
experts: 64
active_experts: 4
mlp_width: 10240
expert_width: 1536
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/zai-org/GLM-4.7-Flash
  shape: max_seq=202752 hidden_size=2048 vocab_size=154880 experts=64 active_experts=4 mlp_width=10240 expert_width=1536
  outside: replicated=2048 embedding=317194240 head=317194240
  blocks:
  - attention=19005440 replicated=2757888 mlp=62914560; kind=latent query_heads=20 latent_dim=512 rope_dim=64
  - attention=19005440 replicated=2888960 mlp=9437184 experts=603979776; kind=latent query_heads=20 latent_dim=512 rope_dim=64
  order: 0 1*46
  predictors:
  - attention=19005440 replicated=11272192 mlp=9437184 experts=603979776
