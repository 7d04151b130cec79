"""The rows that sparse attention's kernels read, which are the same under vLLM and SGLang."""

from gqa_calc.layers import Buffer, Indexer, Latent, Part
from gqa_calc.model import Model
from gqa_calc.units import ceil_div

DEEPSEEK_V4, DEEPSEEK_V41 = "deepseek_v4", "deepseek_v41_text"
GLM_5_3, MINIMAX_M3, QWEN_3_8 = "glm5_next_text", "minimax_m3_vl_text", "qwen4_exp_text"
WITH_16_BIT_INDEXERS = (MINIMAX_M3, QWEN_3_8)  # beside KV heads; a latent's is fp8, with float32 scales

# DeepSeek V4's latents are always fp8, with their scales, in padded pages.
V4_ROW_BYTES, V4_ALIGNMENT, V4_BLOCK_TOKENS = 584, 576, 256
V4_RATIOS = {DEEPSEEK_V4: (4, 128), DEEPSEEK_V41: (1, 2)}  # the tokens in a row of a stream


def indexer_bytes(model: Model, part: Indexer) -> int:
    if model.family in WITH_16_BIT_INDEXERS:
        return 2 * part.head_dim
    return part.head_dim + 4 * ceil_div(part.head_dim, 128)


def is_v4_part(part: Part, family: str) -> bool:
    """Whether the family's kernels take it, as they may not after an edit."""
    match part:
        case Latent(latent_dim=512, rope_dim=0):
            return part.ratio == 1 if part.window else part.ratio in V4_RATIOS[family]
        case Indexer(head_dim=128, window=None):
            return part.ratio in V4_RATIOS[family]
    return isinstance(part, Buffer)
