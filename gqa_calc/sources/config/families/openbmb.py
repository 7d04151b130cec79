"""OpenBMB's MiniCPM."""

from gqa_calc.sources.config.family import LLAMA_KEYS, QWEN_KEYS, Family, Gguf
from gqa_calc.sources.config.parameters import GATED_ATTENTION
from gqa_calc.sources.config.patterns import sliding_after
from gqa_calc.sources.config.towers import vision


def _resampler(tower: int, text: int) -> int:
    return text * (tower + 5 * text)


FAMILIES = [
    Family(
        "minicpm",
        gguf=Gguf("minicpm"),
        declares=LLAMA_KEYS | {"tie_word_embeddings": True},
        read_from="vLLM: minicpm.py",
    ),
    Family("minicpm5_moe", weights=GATED_ATTENTION),
    Family(
        "minicpmv",  # its language model, a Llama or a Qwen by version, has its keys at the top
        sliding_after,
        towers={"minicpmv": vision(_resampler), "minicpmo": None},
        declares=QWEN_KEYS,
        read_from="vLLM: minicpmv.py",
    ),
]
