memory: 196592 MiB
bandwidth: 5300 GB/s
arithmetic: 1307 TFLOP/s
source: https://github.com/stas00/ml-engineering/blob/744d01e18b79512572f64a6bbd8b5f4a725203a7/compute/accelerator/README.md
