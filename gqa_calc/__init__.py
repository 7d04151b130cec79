"""Size an LLM's KV cache, see what fits where, and what traffic costs. docs/commands.md describes the API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gqa_calc.api import cache_size, fit, plan, sweep
    from gqa_calc.errors import InputError
    from gqa_calc.grid import CacheSize
    from gqa_calc.model import Model
    from gqa_calc.sources import load_model
else:

    def __getattr__(name: str) -> object:
        """The API loads on first use, so that the command line starts before anything else does."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(import_module("gqa_calc.api"), name)
        return found

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


__all__ = ["CacheSize", "InputError", "Model", "cache_size", "fit", "load_model", "plan", "sweep"]
__version__ = "0.2.0"
