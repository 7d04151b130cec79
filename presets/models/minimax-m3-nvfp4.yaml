name: MiniMax-M3 NVFP4
source: https://huggingface.co/nvidia/MiniMax-M3-NVFP4
family: minimax_m3_vl_text
layers: 60
pattern: [full, full, full, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed, full_indexed,
  full_indexed, full_indexed, full_indexed]
kinds:
  full:
  - {kind: attention, query_heads: 64, kv_heads: 4, head_dim: 128}
  full_indexed:
  - {kind: attention, query_heads: 64, kv_heads: 4, head_dim: 128, top_k: 2048}
  - {kind: indexer, head_dim: 128}
max_seq: 1048576
hidden_size: 6144
vocab_size: 200064
parameters: 426850056192
active_parameters: 25961693184
encoder_parameters: 676263936
experts: 128
active_experts: 4
stored_bytes: 249835352064 B
stored_expert_bytes: 232381218816 B
estimated: true
mlp_width: 12288
expert_width: 3072
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/nvidia/MiniMax-M3-NVFP4
  quantization: nvfp4
  shape: max_seq=1048576 hidden_size=6144 vocab_size=200064 experts=128 active_experts=4 mlp_width=12288 expert_width=3072
  outside: embedding=1229193216 head=1229193216 tower=676263936
  blocks:
  - attention=100663296/103809024 kv=6291456/6488064 mlp=226492416/233570304; kind=attention query_heads=64 kv_heads=4 head_dim=128
  - attention=100663296/103809024 kv=6291456/6488064 replicated=4718592 mlp=56623104/58392576 experts=7247757312/4076863488; kind=attention query_heads=64 kv_heads=4 head_dim=128 top_k=2048; kind=indexer head_dim=128
  order: 0*3 1*57
