"""Size an LLM's KV cache, see what fits where, and what traffic costs. docs/commands.md describes the API."""

from gqa_calc.api import cache_size, fit, plan, sweep
from gqa_calc.errors import InputError
from gqa_calc.grid import CacheSize
from gqa_calc.model import Model
from gqa_calc.sources import load_model

__all__ = ["CacheSize", "InputError", "Model", "cache_size", "fit", "load_model", "plan", "sweep"]
__version__ = "0.2.0"
