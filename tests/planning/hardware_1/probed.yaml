name: Intel(R) Xeon(R) Processor
memory: 24000 MiB
bandwidth: 21.4 GB/s
arithmetic: 180.5 GFLOP/s
source: measured by gqa-calc probe --threads 2
