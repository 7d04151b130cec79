name: GLM-5.3-Flash
source: https://huggingface.co/zai-org/GLM-5.3-Flash
family: glm5_next_text
layers: 45
pattern: [kda, kda, kda, latent_indexed]
kinds:
  kda:
  - {kind: recurrent, mixer: kda, inner_dim: 8192, state_dim: 128, groups: 64, conv_kernel: 4}
  latent_indexed:
  - {kind: latent, query_heads: 64, latent_dim: 512, top_k: 2048}
  - {kind: indexer, head_dim: 128, ratio: 4}
  - {kind: buffer, bytes: 2048}
prediction_layers:
- - {kind: latent, query_heads: 64, latent_dim: 512, top_k: 2048}
  - {kind: indexer, head_dim: 128, ratio: 4}
  - {kind: buffer, bytes: 2048}
max_seq: 1048576
hidden_size: 4096
vocab_size: 154880
parameters: 313837838336
active_parameters: 17324507136
encoder_parameters: 563240960
experts: 288
active_experts: 8
estimated: true
mlp_width: 12288
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/zai-org/GLM-5.3-Flash
  shape: max_seq=1048576 hidden_size=4096 vocab_size=154880 experts=288 active_experts=8 mlp_width=12288 expert_width=2048
  outside: embedding=634388480 head=634388480 tower=563240960
  blocks:
  - attention=137461760 mlp=150994944; kind=recurrent mixer=kda inner_dim=8192 state_dim=128 groups=64 conv_kernel=4
  - attention=109051904 replicated=16384000 mlp=25165824 experts=7247757312; kind=latent query_heads=64 latent_dim=512 top_k=2048; kind=indexer head_dim=128 ratio=4; kind=buffer bytes=2048
  - attention=137461760 replicated=1179648 mlp=25165824 experts=7247757312; kind=recurrent mixer=kda inner_dim=8192 state_dim=128 groups=64 conv_kernel=4
  order: 0*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2*3 1 2
  predictors:
  - attention=109051904 replicated=49938432 mlp=25165824 experts=7247757312
