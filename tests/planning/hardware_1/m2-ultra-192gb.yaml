memory: 147456 MiB  # Metal's working-set limit
bandwidth: 800 GB/s
layer_latency_us: 185  # fitted to llama.cpp on Metal
source: https://llmcheck.net/blog/apple-silicon-memory-bandwidth-llm/
