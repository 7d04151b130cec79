"""The parameters of vision and audio towers, and of their projectors into the text's width."""

from collections.abc import Callable

from gqa_calc.errors import InputError
from gqa_calc.sources.config.values import Config

# From the whole config and the text's width; InputError if they do not tell
Tower = Callable[[Config, int], int]
Projector = Callable[[int, int], int]  # from the tower's width and the text's


def linear(tower: int, text: int) -> int:
    return tower * text


def mlp(tower: int, text: int) -> int:
    return (tower + text) * text


def merger(tower: int, text: int) -> int:
    """An MLP over 2 × 2 patches."""
    return 4 * tower * (4 * tower + text)


def shuffled_mlp(tower: int, text: int) -> int:
    """The same, as wide inside as the text."""
    return mlp(4 * tower, text)


def blocks(depth: int, width: int, units: int, mlp_matrices: int = 2) -> int:
    return depth * width * (4 * width + mlp_matrices * units)


def encoder(own: Config, mlp_matrices: int = 2) -> tuple[int, int]:
    """A vision transformer's parameters, and its width."""
    width = own.count("embed_dim", "hidden_size", "vt_hidden_size", "width")
    units = own.optional("intermediate_size", "vt_intermediate_size") or int(
        own.share("mlp_ratio", 4) * width
    )
    depth = own.count("depth", "num_hidden_layers", "vt_num_hidden_layers", "layers")
    patch = own.counts("patch_size")[:1] if isinstance(own.get("patch_size"), list) else []
    patches = 3 * max(patch or [own.count("patch_size")]) ** 2 * (own.optional("temporal_patch_size") or 1)
    return blocks(depth, width, units, mlp_matrices) + width * patches, width


def vision(projector: Projector, mlp_matrices: int = 2, *, beside: Tower | None = None) -> Tower:
    """A vision transformer, with a projector for its output and for each layer that it hands on early."""

    def count(outer: Config, text: int) -> int:
        if outer.given.get("audio_config") and not beside:
            raise InputError("the audio tower is not one that gqa-calc can count.")
        own = outer.section("vision_config")
        parameters, width = encoder(own, mlp_matrices)
        projectors = 1 + len(own.entries("deepstack_visual_indexes"))
        return parameters + projectors * projector(width, text) + (beside(outer, text) if beside else 0)

    return count


def whisper(projector: Projector) -> Tower:
    """An audio encoder like Whisper's."""

    def count(outer: Config, text: int) -> int:
        own = outer.section("audio_config")
        width, depth = own.count("d_model", "hidden_size"), own.count("encoder_layers", "num_hidden_layers")
        front = own.optional("downsample_hidden_size")  # Qwen's stack of 2D convolutions
        convolutions = front * (18 * front + 16 * width) if front else 3 * width * width
        units = own.count("encoder_ffn_dim", "intermediate_size")
        return blocks(depth, width, units) + convolutions + projector(width, text)

    return count
