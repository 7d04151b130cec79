# The rate is with fp32 accumulation, half of the quoted 330.
memory: 24564 MiB
reserved: 480 MiB  # CUDA reports 23.52 GiB
bandwidth: 1008 GB/s
arithmetic: 165.2 TFLOP/s
source: https://github.com/VladislavDuma/gpu_specs
