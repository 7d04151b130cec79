"""From traffic to GPUs, latency and cost."""
