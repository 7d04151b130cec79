"""A layer's attention weights by head, whatever the family calls them and however it packs them."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from gqa_calc.checkpoints.network import Weights


def output_name(weights: Weights) -> str:
    return "dense.weight" if "dense.weight" in weights else "o_proj.weight"


class Projections(NamedTuple):
    """Each is [heads, d, width]. In Q, K and V, a bias is one more column."""

    q: Tensor
    k: Tensor
    v: Tensor
    o: Tensor
    others: Weights  # norms that all heads share, and O's bias
    head_norms: Weights  # norms with a scale for each head: [heads, d]
    wide_norm: bool  # it divides by the size of all heads together

    @classmethod
    def of(cls, weights: Weights, heads: int, groups: int) -> Self:
        others = dict(weights)

        def take(name: str) -> Tensor:
            columns = [others.pop(key) for key in (f"{name}.weight", f"{name}.bias") if key in weights]
            return torch.column_stack(columns)

        o = others.pop(output_name(weights)).T.unflatten(0, (heads, -1))
        names = ["qkv_proj"] if "qkv_proj.weight" in weights else ["q_proj", "k_proj", "v_proj"]
        stacked = torch.cat([take(name) for name in names]).unflatten(0, (-1, o.shape[1]))
        q, k, v = stacked.split([heads, groups, groups])
        by_head = "q_norm.weight" in others and others["q_norm.weight"].numel() > o.shape[1]
        norms = ("q_norm.weight", "k_norm.weight") if by_head else ()
        head_norms = {name: others.pop(name).view(-1, o.shape[1]) for name in norms}
        return cls(q, k, v, o, others, head_norms, by_head and weights["q_norm.weight"].ndim == 1)

    @property
    def has_norms(self) -> bool:
        return any("norm" in name for name in self.others | self.head_norms)

    def evened(self) -> Self:
        """With key heads of one size, if a norm hides their sizes; else the largest would rule a merge."""
        if self.wide_norm or not self.has_norms:
            return self
        sizes = self.k.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30)
        return self._replace(k=self.k * sizes.mean() / sizes)

    def repeated(self, copies: int) -> Self:
        """The same function, with each KV head there `copies` times."""
        norms = dict(self.head_norms)
        if norms:
            norms["k_norm.weight"] = norms["k_norm.weight"].repeat_interleave(copies, 0)
        k, v = self.k.repeat_interleave(copies, 0), self.v.repeat_interleave(copies, 0)
        return self._replace(k=k, v=v, head_norms=norms)

    def with_heads(self, members: list[list[int]], q: Tensor, k: Tensor, v: Tensor, o: Tensor) -> Self:
        """New heads, each made from the old KV heads in a list of `members`. The norms follow their heads."""
        norms, index = dict(self.head_norms), torch.tensor(members)
        if norms:
            keys = norms["k_norm.weight"][index]  # [new heads, old heads in each, d]
            queries = norms["q_norm.weight"].unflatten(0, (len(self.k), -1))[index]
            mean = keys.mean(1, keepdim=True)
            energy = mean.square().sum(-1).clamp(min=1e-30)
            gains = (keys * mean).sum(-1) / energy  # which move to the queries
            norms = {
                "q_norm.weight": (queries * gains[..., None, None]).flatten(0, 2),
                "k_norm.weight": mean[:, 0],
            }
        return self._replace(q=q, k=k, v=v, o=o, head_norms=norms)

    def weights(self, like: Weights) -> Weights:
        """With the names and shapes of `like`."""
        width = self.o.shape[-1]
        found = self.others | self.head_norms | {output_name(like): self.o.flatten(0, 1).T}
        fused = torch.cat([self.q, self.k, self.v])
        for name, heads in {"q_proj": self.q, "k_proj": self.k, "v_proj": self.v, "qkv_proj": fused}.items():
            found |= {f"{name}.weight": heads[..., :width], f"{name}.bias": heads[..., width:]}
        return {name: found[name].reshape(each.shape).contiguous() for name, each in like.items()}
