"""Time real decode kernels on this machine (extra `probe`). docs/probe.md gives the method."""

from gqa_calc.probe.decode import decode_attention
from gqa_calc.probe.run import probe
from gqa_calc.probe.timing import Timing

__all__ = ["Timing", "decode_attention", "probe"]
