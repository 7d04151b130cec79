"""Decode speed where the CPU holds some of the weights, or all of them.

tests/oracles/llama_cpp_accuracy.py fits the constants, and gives their error on machines left out of the fit.
"""

from gqa_calc.planning.hardware import Hardware

HOST_EFFICIENCY = 0.70  # share of the RAM's rated bandwidth that a step reaches
PROBED_SHARE = 0.8  # and that the probe's plain read reaches; assumed
DECODING_SHARE = 0.12  # of the probe's arithmetic, at most; from tests/benchmarks/llama_cpp_speed.py
GPU_SLOWDOWN = 1.50  # of the GPUs' part of a step, which stops and starts around the CPU's
LOW, HIGH = 0.47, 1.11  # times the estimate: the range of 80% of the measured speeds


def host_seconds(size: float, parameters: float, batch: int, host: Hardware) -> float:
    """Reading these bytes once or, if that is longer, unpacking these parameters and multiplying by them."""
    rated = host.bytes_per_s / PROBED_SHARE if host.is_measured else host.bytes_per_s
    reading = size / (rated * HOST_EFFICIENCY)
    if not host.flops_per_s:
        return reading
    one_sequence = 2 * parameters / host.flops_per_s
    return max(reading, one_sequence / DECODING_SHARE, one_sequence * batch)
