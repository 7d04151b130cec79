"""An engine's placement of a model, as a server for some traffic."""

from math import inf

from gqa_calc.planning.engines.base import Engine
from gqa_calc.planning.placement import Outlook, Replica, Space
from gqa_calc.planning.speed import Speed
from gqa_calc.serving.mix import Mix
from gqa_calc.serving.server import Cache, Server

MIXES_PREFILL = {"vllm": True, "sglang": False}  # the engines that are planned for
_FAR = 2**24  # tokens: past any window


def server_of(engine: Engine, replica: Replica, mix: Mix, outlook: Outlook, speed: Speed) -> Server:
    assert engine.deployment.engine
    return Server(
        speed=speed,
        mix=mix,
        cache=cache_of(engine, replica, mix, outlook),
        max_sequences=replica.max_sequences * speed.ranks,
        batched_tokens=engine.rank_tokens(replica.layout),
        mixes_prefill=MIXES_PREFILL[engine.deployment.engine.name],
    )


def cache_of(engine: Engine, replica: Replica, mix: Mix, outlook: Outlook) -> Cache:
    """The space that holds the fewest requests stands for them all, with the widest tail of any."""
    caches = [_cache(space, mix, shares=engine.caches_prefixes) for space in replica.spaces(outlook)]
    tightest = min(caches, key=lambda cache: (1 - cache.prefix) / cache.request)
    return tightest._replace(
        request_variance=max(cache.request_variance for cache in caches),
        tokens=min(cache.tokens for cache in caches),
    )


def _cache(space: Space, mix: Mix, *, shares: bool) -> Cache:
    """Only the layers that keep every token can share a prefix: a window or a state moves on from it."""
    size, capacity = space.sequence_bytes, max(space.capacity_bytes, 1)
    token_bytes = (size(2 * _FAR) - size(_FAR)) / _FAR
    prefix = token_bytes * mix.prefix if shares else 0

    def own(length: float) -> float:
        return max(size(round(length)) - prefix, 1) / capacity

    slices = [(share, own(length)) for share, length in mix.slices]
    mean = sum(share * each for share, each in slices)
    finished = own(mix.input + mix.output)
    reusable = mix.prefix + (mix.input - mix.prefix) / finished if token_bytes else inf
    return Cache(
        prefix=prefix / capacity,
        request=mean,
        request_variance=sum(share * (each - mean) ** 2 for share, each in slices),
        finished=finished,
        tokens=reusable if shares else 0,
    )
