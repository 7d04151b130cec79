name: DeepSeek-V4-Flash
source: https://huggingface.co/deepseek-ai/DeepSeek-V4-Flash
family: deepseek_v4
layers: 43
pattern: [sliding, sliding, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed,
  sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed,
  sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed,
  sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed,
  sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed,
  sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed,
  sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed,
  sliding_compressed, sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed, sliding_compressed,
  sliding_compressed_indexed, sliding_compressed, sliding_compressed_indexed]
kinds:
  sliding:
  - {kind: latent, query_heads: 64, latent_dim: 512, window: 128}
  sliding_compressed_indexed:
  - {kind: latent, query_heads: 64, latent_dim: 512, window: 128}
  - {kind: latent, query_heads: 64, latent_dim: 512, ratio: 4, top_k: 512}
  - {kind: indexer, head_dim: 128, ratio: 4}
  - {kind: buffer, bytes: 40960}
  sliding_compressed:
  - {kind: latent, query_heads: 64, latent_dim: 512, window: 128}
  - {kind: latent, query_heads: 64, latent_dim: 512, ratio: 128}
  - {kind: buffer, bytes: 262144}
prediction_layers:
- - {kind: latent, query_heads: 64, latent_dim: 512, window: 128}
max_seq: 1048576
hidden_size: 4096
vocab_size: 129280
rope_scaling: yarn
parameters: 284332230231
active_parameters: 13799622231
experts: 256
active_experts: 6
stored_bytes: 155655015598 B
stored_expert_bytes: 147169738752 B
estimated: true
mlp_width: 2048
expert_width: 2048
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/deepseek-ai/DeepSeek-V4-Flash
  quantization: mxfp4
  shape: max_seq=1048576 hidden_size=4096 vocab_size=129280 experts=256 active_experts=6 mlp_width=2048 expert_width=2048
  outside: replicated=69637 embedding=529530880 head=529530880
  blocks:
  - attention=101056603/101449910 replicated=7349760/8408064 mlp=25559067/25952310 experts=6442450944/3422552064; kind=latent query_heads=64 latent_dim=512 window=128
  - attention=101056603/101449910 replicated=26492032/29391104 mlp=25559067/25952310 experts=6442450944/3422552064; kind=latent query_heads=64 latent_dim=512 window=128; kind=latent query_heads=64 latent_dim=512 ratio=4 top_k=512; kind=indexer head_dim=128 ratio=4; kind=buffer bytes=40960
  - attention=101056603/101449910 replicated=11610112/12734464 mlp=25559067/25952310 experts=6442450944/3422552064; kind=latent query_heads=64 latent_dim=512 window=128; kind=latent query_heads=64 latent_dim=512 ratio=128; kind=buffer bytes=262144
  order: 0*2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1 2 1
  predictors:
  - attention=100663296/100663296 replicated=40894464/75497472 mlp=25165824/25165824 experts=6442450944/3422552064
