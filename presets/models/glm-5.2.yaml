name: GLM-5.2
source: https://huggingface.co/zai-org/GLM-5.2
family: glm_moe_dsa
layers: 78
pattern: [latent_indexed, latent_indexed, latent_indexed, latent, latent, latent, latent_indexed, latent,
  latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed,
  latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent,
  latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent,
  latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed,
  latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent,
  latent_indexed, latent, latent, latent, latent_indexed, latent, latent, latent, latent_indexed, latent,
  latent, latent, latent_indexed, latent, latent, latent]
kinds:
  latent_indexed:
  - {kind: latent, query_heads: 64, latent_dim: 512, top_k: 2048, rope_dim: 64}
  - {kind: indexer, head_dim: 128}
  latent:
  - {kind: latent, query_heads: 64, latent_dim: 512, top_k: 2048, rope_dim: 64}
prediction_layers:
- - {kind: latent, query_heads: 64, latent_dim: 512, top_k: 2048, rope_dim: 64}
  - {kind: indexer, head_dim: 128}
max_seq: 1048576
hidden_size: 6144
vocab_size: 154880
parameters: 743377000704
active_parameters: 41250511104
experts: 256
active_experts: 8
mlp_width: 12288
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/zai-org/GLM-5.2
  shape: max_seq=1048576 hidden_size=6144 vocab_size=154880 experts=256 active_experts=8 mlp_width=12288 expert_width=2048
  outside: replicated=6144 embedding=951582720 head=951582720
  blocks:
  - attention=148897792 replicated=25508608 mlp=226492416; kind=latent query_heads=64 latent_dim=512 top_k=2048 rope_dim=64; kind=indexer head_dim=128
  - attention=148897792 replicated=17709568 mlp=37748736 experts=9663676416; kind=latent query_heads=64 latent_dim=512 top_k=2048 rope_dim=64
  - attention=148897792 replicated=27081472 mlp=37748736 experts=9663676416; kind=latent query_heads=64 latent_dim=512 top_k=2048 rope_dim=64; kind=indexer head_dim=128
  order: 0*3 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3
  predictors:
  - attention=148897792 replicated=102367232 mlp=37748736 experts=9663676416
