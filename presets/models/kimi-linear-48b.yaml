name: Kimi Linear 48B-A3B
source: https://huggingface.co/moonshotai/Kimi-Linear-48B-A3B-Base
family: kimi_linear
layers: 27
pattern: [kda, kda, kda, latent, kda, kda, kda, latent, kda, kda, kda, latent, kda, kda, kda, latent,
  kda, kda, kda, latent, kda, kda, kda, latent, kda, kda, latent]
kinds:
  kda:
  - {kind: recurrent, mixer: kda, inner_dim: 4096, state_dim: 128, groups: 32, conv_kernel: 4}
  latent:
  - {kind: latent, query_heads: 32, latent_dim: 512, rope_dim: 64}
max_seq: 1048576
hidden_size: 2304
vocab_size: 163840
remote_code: true
parameters: 49122675072
active_parameters: 3484453248
experts: 256
active_experts: 8
mlp_width: 9216
expert_width: 1024
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/moonshotai/Kimi-Linear-48B-A3B-Base
  shape: max_seq=1048576 hidden_size=2304 vocab_size=163840 experts=256 active_experts=8 mlp_width=9216 expert_width=1024
  outside: replicated=2304 embedding=377487360 head=377487360
  blocks:
  - attention=39514144 replicated=4736 mlp=63700992; kind=recurrent mixer=kda inner_dim=4096 state_dim=128 groups=32 conv_kernel=4
  - attention=39514144 replicated=594560 mlp=7077888 experts=1811939328; kind=recurrent mixer=kda inner_dim=4096 state_dim=128 groups=32 conv_kernel=4
  - attention=27787264 replicated=1922048 mlp=7077888 experts=1811939328; kind=latent query_heads=32 latent_dim=512 rope_dim=64
  order: 0 1*2 2 1*3 2 1*3 2 1*3 2 1*3 2 1*3 2 1*2 2
