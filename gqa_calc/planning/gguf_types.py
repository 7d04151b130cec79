from gqa_calc.sources.gguf_types import GGUF_TYPES, gguf_type, quantized

__all__ = ["GGUF_TYPES", "gguf_type", "quantized"]
