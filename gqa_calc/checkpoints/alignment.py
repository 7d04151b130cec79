"""Merging one layer's KV heads in closed form: choose the groups, summarise each, and adjust its readers.

Queries read keys, and O reads values. If each old head is a linear map of one new head, that map can
move into the head's readers, and nothing changes. This finds the maps that come closest.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from math import lcm
from typing import NamedTuple

import torch
from torch import Tensor

from gqa_calc.checkpoints.projections import Projections

_DAMPING = 1e-4
# A norm on Q and K undoes or distorts some factors, so these are tried in turn: any complex number, a pure
# rotation, a sign, and none.
_FACTORS_UNDER_A_NORM: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda factor: factor,
    torch.sgn,
    lambda factor: torch.where(factor.real < 0, -1, 1).to(factor.dtype),
    torch.ones_like,
)


class Observed(NamedTuple):
    """What a layer's attention computes with, after its norms and its rotation: [rows, heads, tokens, d]."""

    queries: Tensor
    keys: Tensor
    values: Tensor


class Channels(NamedTuple):
    """RoPE turns `real[i]` and `imaginary[i]` as one complex number, and leaves the `still` ones alone."""

    real: Tensor
    imaginary: Tensor
    still: Tensor

    def paired(self, tensor: Tensor) -> Tensor:
        """[heads, d, n] as complex [pairs, heads, 1, n]."""
        return torch.complex(tensor[:, self.real], tensor[:, self.imaginary]).transpose(0, 1)[:, :, None]

    def unpair(self, pairs: Tensor, into: Tensor) -> None:
        into[:, self.real], into[:, self.imaginary] = torch.view_as_real(pairs[:, :, 0]).permute(3, 1, 0, 2)


class _Moments(NamedTuple):
    """Independent parts of the heads, each of c channels."""

    covariance: Tensor  # [parts, heads, c, heads, c]
    importance: Tensor  # [parts, heads, c, c]: the square root of the energy that readers put on each

    def _weighted(self, heads: list[int]) -> Tensor:
        root, covariance = self.importance[:, heads], self.covariance[:, heads][:, :, :, heads]
        return torch.einsum("piab,pibjc,pjcd->piajd", root, covariance, root).flatten(3).flatten(1, 2)

    def energies(self, heads: list[int]) -> Tensor:
        """What one new head would lose of these, and their total."""
        values = torch.linalg.eigvalsh(self._weighted(heads))
        return torch.stack([values[:, : -self.importance.shape[-1]].sum(), values.sum()])

    def factors(self, heads: list[int]) -> Tensor:
        """[parts, heads, c, c]: each old head as a map of the principal components of them all."""
        width = self.importance.shape[-1]
        principal = torch.linalg.eigh(self._weighted(heads)).eigenvectors[..., -width:]
        factors: Tensor = torch.linalg.solve(self.importance[:, heads], principal.unflatten(1, (-1, width)))
        # Any basis of the new head would do. This one keeps it near the old ones, and of their size.
        left, _, right = torch.linalg.svd(factors.sum(1))
        factors = factors @ (left @ right).mH[:, None]
        return factors / factors.abs().square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt()

    def merge(self, heads: list[int], factors: Tensor, weights: Tensor) -> Tensor:
        """The new head's [parts, c, n] weights, from the old [parts, heads, c, n], by least squares."""
        root = self.importance[:, heads]
        maps, wanted = (root @ factors).flatten(1, 2), (root @ weights[:, heads].to(root.dtype)).flatten(1, 2)
        merged: Tensor = torch.linalg.solve(maps.mH @ maps, maps.mH @ wanted)
        return merged


def _moments(samples: Tensor, readers: Tensor) -> _Moments:
    """From [parts, heads, c, samples] and the [parts, heads, c, n] vectors that read each head."""
    precise = torch.complex128 if samples.is_complex() else torch.float64
    flat, shape = samples.flatten(1, 2), samples.shape[1:3]
    covariance = (flat @ flat.mH).to(precise).unflatten(2, shape).unflatten(1, shape)
    values, vectors = torch.linalg.eigh((readers @ readers.mH).to(precise))
    values = values.clamp(min=0) + _DAMPING * values.mean((1, 2), keepdim=True) + 1e-30
    return _Moments(covariance, vectors * values.sqrt()[..., None, :] @ vectors.mH)


def _by_head(tensor: Tensor, heads: int) -> Tensor:
    """[rows, h, tokens, d] as [heads, d, samples], with each run of h / heads pooled."""
    return torch.unflatten(tensor.float(), 1, (heads, -1)).permute(1, 4, 0, 2, 3).flatten(2)


def candidates(
    old: Projections, seen: Observed, channels: Channels, sensitivity: Tensor, groups: int
) -> Iterator[Projections]:
    """The layer with `groups` KV heads: one answer, or several to choose among if Q and K have norms."""
    heads = lcm(len(old.k), groups)
    copies = heads // len(old.k)
    centred = seen.keys - seen.keys.mean(2, keepdim=True)  # what all keys share, the softmax ignores
    keys, values = (_by_head(each.repeat_interleave(copies, 1), heads) for each in (centred, seen.values))
    queries, old = _by_head(seen.queries, heads), old.evened().repeated(copies)
    output_readers = (old.o @ sensitivity).unflatten(0, (heads, -1)).transpose(1, 2).flatten(2)
    moments = {"values": _moments(values[None], output_readers[None])}
    if len(channels.real):
        moments["turning"] = _moments(channels.paired(keys), channels.paired(queries))
    if len(channels.still):
        moments["still"] = _moments(keys[None, :, channels.still], queries[None, :, channels.still])

    members = _choose_groups(list(moments.values()), heads, groups)
    for restrict in _FACTORS_UNDER_A_NORM if old.has_norms else _FACTORS_UNDER_A_NORM[:1]:
        merged = [_merge_group(old, group, moments, channels, restrict) for group in members]
        yield old.with_heads(members, *map(torch.cat, zip(*merged, strict=True)))


def _merge_group(
    old: Projections,
    group: list[int],
    moments: dict[str, _Moments],
    channels: Channels,
    restrict: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The Q, K, V and O of one new group."""
    q, o = (each.unflatten(0, (len(old.k), -1))[group] for each in (old.q, old.o))  # [group, readers, d, n]
    readers, q, o = q.shape[1], q.flatten(0, 1), o.flatten(0, 1)
    k = old.k[group].mean(0, keepdim=True)

    def adjusted(factors: Tensor, weights: Tensor) -> Tensor:
        return factors.repeat_interleave(readers, 1).mH.to(weights.dtype) @ weights

    factors = moments["values"].factors(group)
    v, o = moments["values"].merge(group, factors, old.v[None]).float(), adjusted(factors, o[None])[0]
    if turning := moments.get("turning"):
        factors = restrict(turning.factors(group))
        channels.unpair(
            turning.merge(group, factors, channels.paired(old.k))[:, None].to(torch.complex64), into=k
        )
        channels.unpair(adjusted(factors, channels.paired(q)), into=q)
    if (still := moments.get("still")) and not old.has_norms:
        factors = still.factors(group)
        k[:, channels.still] = still.merge(group, factors, old.k[None, :, channels.still]).float()
        q[:, channels.still] = adjusted(factors, q[None, :, channels.still])[0]
    return q, k, v, o


def _choose_groups(moments: list[_Moments], heads: int, groups: int) -> list[list[int]]:
    """Equal groups whose pairs of heads lose least by merging: greedily, and then by swapping heads."""
    if groups == 1:
        return [list(range(heads))]
    cost = [[0.0] * heads for _ in range(heads)]
    for each in moments:
        total = sum(float(each.energies([head])[1]) for head in range(heads)) or 1
        for a, b in combinations(range(heads), 2):
            cost[a][b] = cost[b][a] = cost[a][b] + float(each.energies([a, b])[0]) / total

    def joining(head: int, group: list[int], without: int | None = None) -> float:
        return sum(cost[head][other] for other in group if other != without)

    left, members = list(range(heads)), []
    while left:
        group = [left.pop(0)]
        while len(group) < heads // groups:
            group.append(min(left, key=lambda head: joining(head, group)))
            left.remove(group[-1])
        members.append(group)
    for _ in range(heads):
        for one, two in combinations(members, 2):
            for i, j in product(range(len(one)), repeat=2):
                a, b = one[i], two[j]
                if joining(a, two, b) + joining(b, one, a) < joining(a, one) + joining(b, two):
                    one[i], two[j] = b, a
    return members
