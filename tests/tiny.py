"""Tiny random checkpoints, with a tokenizer of bytes."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

TINY = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 64,
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"]),
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_WINDOW_THEN_FULL = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
# What makes each family hard to convert
FAMILY_SETTINGS = {
    "llama": {"attention_bias": True, "shard": "30KB"},
    "cohere": {"use_qk_norm": True},
    "cohere2": _WINDOW_THEN_FULL,
    "gemma2": _WINDOW_THEN_FULL,
    "gemma3_text": _WINDOW_THEN_FULL,
    "granite": {"residual_multiplier": 0.5, "embedding_multiplier": 3.0},
    "mistral": {"sliding_window": 8},
    "olmo3": _WINDOW_THEN_FULL,
    "phi": {"qk_layernorm": True},
    "qwen2_moe": {**_EXPERTS, "shared_expert_intermediate_size": 16},
    "qwen3_moe": _EXPERTS,
    "smollm3": {"no_rope_layers": [1, 0]},
}


def logits(folder):
    """From stock transformers, which must find every weight and no other."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    return model(torch.arange(20)[None]).logits.detach()


def save_checkpoint(folder, family="llama", *, scramble=0, shard="1GB", **changes):
    """`scramble` is a spread for all weights, biases and norms too, so that mishandling them shows."""
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **TINY | changes)
    )
    for parameter in model.parameters() if scramble else ():
        parameter.data.normal_(0, scramble)
    model.save_pretrained(folder, max_shard_size=shard)
    vocabulary = {byte: index for index, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder
