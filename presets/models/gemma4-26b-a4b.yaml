name: Gemma 4 26B-A4B
source: https://huggingface.co/google/gemma-4-26B-A4B
family: gemma4_text
layers: 30
pattern: [sliding, sliding, sliding, sliding, sliding, full]
kinds:
  sliding:
  - {kind: attention, query_heads: 16, kv_heads: 8, head_dim: 256, window: 1024}
  full:
  - {kind: attention, query_heads: 16, kv_heads: 2, head_dim: 512}
max_seq: 262144
hidden_size: 2816
vocab_size: 262144
parameters: 25805933872
active_parameters: 3822530560
encoder_parameters: 572792112
experts: 128
active_experts: 8
tied_embeddings: true
mlp_width: 2112
expert_width: 704
# The weights as they were counted. Edit the keys above, and these are scaled to them.
checkpoint:
  at: https://huggingface.co/google/gemma-4-26B-A4B
  shape: max_seq=262144 hidden_size=2816 vocab_size=262144 experts=128 active_experts=8 mlp_width=2112 expert_width=704 tied_embeddings=1
  outside: replicated=2816 embedding=738197504 tower=572792112
  blocks:
  - attention=23068672 kv=11534336 replicated=383616 mlp=17842176 experts=761266176; kind=attention query_heads=16 kv_heads=8 head_dim=256 window=1024
  - attention=46137344 kv=2883584 replicated=384128 mlp=17842176 experts=761266176; kind=attention query_heads=16 kv_heads=2 head_dim=512
  order: 0*5 1 0*5 1 0*5 1 0*5 1 0*5 1
