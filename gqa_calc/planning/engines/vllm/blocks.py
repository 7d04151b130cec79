"""vLLM's block pool: how layers are grouped, how many blocks a sequence takes, and the figures it logs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gqa_calc.planning.engines.vllm.pages import NoRule, Page, Pages, Span
from gqa_calc.planning.engines.vllm.releases import Release
from gqa_calc.planning.placement import Pool, Space
from gqa_calc.units import ceil_div

Group = list[Page]  # layers that share a table of blocks


def _buckets(pages: Iterable[Page]) -> list[Group]:
    found: defaultdict[tuple[Span, int], Group] = defaultdict(list)
    for page in pages:
        found[page.span, page.tokens].append(page)
    return list(found.values())


def group(paged: Pages, release: Release) -> list[Group]:
    buckets = _buckets(paged.pages)
    if len(buckets) == 1:
        return buckets
    return _packed(buckets) if paged.is_packed else _uniform(paged.pages, release)


def _uniform(pages: list[Page], release: Release) -> list[Group]:
    """Every page takes the largest one's size, and every group has room for as many layers."""
    if len({(page.layer, page.span) for page in pages}) < len(pages):
        raise NoRule("indexers beside windows or states")
    largest = max(page.size_bytes for page in pages)

    def enlarged(page: Page) -> Page:
        times, rest = divmod(largest, page.size_bytes)
        return page._replace(tokens=page.tokens if rest else page.tokens * times, size_bytes=largest)

    buckets = _buckets(map(enlarged, pages))
    fewest, most = min(map(len, buckets)), max(map(len, buckets))
    members = most if most < fewest * release.group_threshold else fewest
    return [each for bucket in buckets for each in _deal(bucket, ceil_div(len(bucket), members))]


def _packed(buckets: list[Group]) -> list[Group]:
    """Pages keep their sizes. Groups hold about as many layers each, and states what then fits a block."""
    even = [bucket for bucket in buckets if len(set(_sizes(bucket).values())) == 1]
    mixed = [_layers(bucket) for bucket in even if len(_sizes(bucket)) > 1]
    if mixed:
        counts = [_layers(bucket) for bucket in even]
        # The number of layers that leaves the least padding; the largest at a tie
        members = min(
            range(max(counts), max(mixed) - 1, -1), key=lambda size: sum(-count % size for count in counts)
        )
        cuts = [ceil_div(_layers(bucket), members) if bucket in even else 1 for bucket in buckets]
    else:
        cuts = [1] * len(buckets)
    # With no pattern to follow, windows count as states.
    fitted = ("state",) if mixed else ("state", "sliding")
    block_bytes = max(
        sum(page.size_bytes for page in _deal(bucket, count)[0])
        for bucket, count in zip(buckets, cuts, strict=True)
        if bucket[0].span.kind not in fitted
    )
    groups = []
    for bucket, count in zip(buckets, cuts, strict=True):
        if bucket[0].span.kind in fitted:
            count = max(count, ceil_div(len(bucket), max(block_bytes // bucket[0].size_bytes, 1)))
        groups += _deal(bucket, count)
    return groups


def _sizes(bucket: Group) -> Counter[int]:
    return Counter(page.size_bytes for page in bucket)


def _layers(bucket: Group) -> int:
    return len({page.layer for page in bucket})


def _deal(bucket: Group, count: int) -> list[Group]:
    """A bucket's layers, dealt to `count` groups in turn."""
    turns = {layer: turn % count for turn, layer in enumerate(dict.fromkeys(page.layer for page in bucket))}
    return [[page for page in bucket if turns[page.layer] == turn] for turn in range(count)]


def block_bytes(groups: Sequence[Group], layers: range, alignment: int) -> int:
    """A block holds one page for each of a group's layers that are on this stage."""
    widest = max(sum(page.size_bytes for page in each if page.layer in layers) for each in groups)
    return alignment * ceil_div(widest, alignment)


class Blocks(Pool):
    """A window or a state takes more blocks while its sequence is prefilled than while it decodes."""

    def __init__(self, groups: Sequence[Group], block_bytes: int, in_flight: int, release: Release) -> None:
        self.block_bytes, self._in_flight, self._release = block_bytes, in_flight, release
        kinds = Counter((*each[0].span, each[0].tokens) for each in groups)
        self._kinds = [(*kind, count) for kind, count in kinds.items()]
        self._is_uniform = all(kind == "full" for kind, *_ in self._kinds)
        self.blocks = lru_cache(maxsize=8)(self._blocks)  # a row asks about one length many times
        super().__init__(lambda seq: self.blocks(seq, 1) * block_bytes)

    def _blocks(self, seq: int, in_flight: int) -> int:
        """What a sequence holds, over all groups, with this many of its tokens being computed."""
        total = 0
        for kind, size, tokens, count in self._kinds:
            if kind == "full":
                each = ceil_div(seq, tokens)
            elif kind == "sliding":
                each = ceil_div(min(size - 1 + in_flight, seq), tokens) + 1  # a window can straddle a block
            elif kind == "chunked":
                each = ceil_div(min(size + in_flight, seq), tokens)
            elif in_flight == 1 and size > 1 and self._release.caches_states:
                each = size - 2  # only a prefill also keeps the state before it, and a checkpoint
            else:
                each = size
            total += count * each
        return total

    def _prefill_bytes(self, seq: int) -> int:
        """What the one sequence that is being prefilled holds past the others."""
        if self._is_uniform:
            return 0
        return (self.blocks(seq, self._in_flight) - self.blocks(seq, 1)) * self.block_bytes

    def spaces(self, budget: int) -> list[Space]:
        return [Space("cache", max(budget - self.block_bytes, 0), self.sequence_bytes)]

    def room(self, budget: int, seq: int) -> int:
        usable = budget - self.block_bytes - self._prefill_bytes(seq)  # one block is never handed out
        return max(usable, 0) // self.sequence_bytes(seq)

    def allocated_bytes(self, seq: int, batch: int) -> int:
        return batch * self.sequence_bytes(seq) + self._prefill_bytes(seq)

    def concurrency(self, budget: int, seq: int) -> float:
        """The log takes every sequence to be in its prefill."""
        return budget // self.block_bytes / self.blocks(seq, self._in_flight) if self.block_bytes else 0

    def tokens(self, budget: int, seq: int) -> int:
        if self._release.prints_concurrency_tokens or not self.block_bytes:
            return int(self.concurrency(budget, seq) * seq)
        groups = sum(count for *_, count in self._kinds)
        return budget // self.block_bytes // groups * min(tokens for _, _, tokens, _ in self._kinds)
