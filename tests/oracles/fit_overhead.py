"""Fit the engines' overhead and its margin to public start-up logs (`make fit-overhead`).

It prints the constants for vllm/overhead.py and sglang/memory.py, and their errors.
"""

from typing import NamedTuple

import numpy as np

from gqa_calc.planning.engines.server import has_nvlink
from gqa_calc.planning.engines.sglang import memory
from gqa_calc.planning.engines.vllm import overhead
from gqa_calc.planning.engines.vllm.releases import release_at
from gqa_calc.planning.hardware import load_hardware
from tests.oracles.accuracy import rows as read

GIB = 2**30
COVERED = 0.98  # of the starts, by the margin, when each source is left out of the fit in turn


class Start(NamedTuple):
    source: str
    profile: overhead.Profile
    overhead_gib: float


def starts():
    return [_start(row) for row in read("vllm_starts")]


def _start(row):
    gpu, release = load_hardware(row["gpu"]), release_at(tuple(map(int, row["version"].split("."))))
    profile = overhead.Profile(
        **{name: int(row[name]) for name in overhead.Profile._fields if name in row},
        sampler_bytes=release.sampler_bytes,
        charges_graphs=release.charges_graphs,
        extensible=release.extensible,
        has_nvlink=has_nvlink(gpu),
        shared_memory=gpu.shared_memory,
    )
    used = gpu.memory_bytes / GIB * float(row["utilization"])
    return Start(row["source"], profile, used - float(row["weights_gib"]) - float(row["kv_budget_gib"]))


def fit(sizes, logged):
    """Least absolute error, by reweighting. A term that would be negative is left at 0."""
    constants, used = np.zeros(sizes.shape[1]), sizes.any(axis=0)
    while True:
        weights = np.ones(len(logged))
        for _ in range(200):
            constants[used] = np.linalg.lstsq(sizes[:, used] * weights[:, None], logged * weights)[0]
            weights = np.maximum(abs(sizes @ constants - logged), 0.05) ** -0.5
        if constants.min() >= 0:
            return constants
        used[constants.argmin()], constants[:] = False, 0


def left_out(sizes, logged, sources):
    """Each start's estimate from the other sources. A term that only its source has keeps its fitted size."""
    whole, estimates = fit(sizes, logged), np.zeros(len(logged))
    for source in set(sources):
        others = sources != source
        constants = np.where(sizes[others].any(axis=0), fit(sizes[others], logged[others]), whole)
        estimates[~others] = sizes[~others] @ constants
    return estimates


def cold_start_gib(rows):
    """The most that a first start needed past a later one with the same settings."""
    alike = [[row.overhead_gib for row in rows if row[:2] == key] for key in {row[:2] for row in rows}]
    return max(max(sizes) - min(sizes) for sizes in alike)


def fit_margin(rows, shortfalls, unsure):
    """A floor for a cold start and for the plainest starts' errors, and a share of what is unsure."""
    floor = max(
        cold_start_gib([row for row in rows if not row.profile.shared_memory]), *shortfalls[unsure == 0]
    )
    shares = np.arange(0, 2, 0.05)
    return floor, next(share for share in shares if np.mean(shortfalls <= floor + share * unsure) >= COVERED)


class Fitted(NamedTuple):
    gib_each: overhead.Terms
    image_kib: int
    margin: tuple[float, float]
    margins: np.ndarray
    shortfalls: dict[str, np.ndarray]  # what each start needed past its estimate


def fit_all():
    rows = starts()
    logged, sources = np.array([row.overhead_gib for row in rows]), np.array([row.source for row in rows])

    def sizes_at(image_kib):
        return np.array([overhead.terms(row.profile, image_kib) for row in rows])

    def error(image_kib):
        return abs(sizes_at(image_kib) @ fit(sizes_at(image_kib), logged) - logged).sum()

    image_kib = min(range(64, 200, 8), key=error)
    sizes = sizes_at(image_kib)
    each = overhead.Terms(*(round(float(size), 3) for size in fit(sizes, logged)))
    shortfalls = {
        "in sample": logged - sizes @ each,
        "source left out": logged - left_out(sizes, logged, sources),
    }
    unsure = np.array([overhead.unsure_gib(row.profile, each) for row in rows])
    floor, share = (round(float(size), 2) for size in fit_margin(rows, shortfalls["source left out"], unsure))
    return Fitted(each, image_kib, (floor, share), floor + share * unsure, shortfalls)


def sglang_start_up(keeps=lambda source: True):
    """For each kind of machine, the GiB that each start found taken before its weights loaded."""
    taken = {}
    for row in (row for row in read("sglang_starts") if keeps(row["source"])):
        gpu, free = load_hardware(row["gpu"]), float(row["free_gib"])
        taken.setdefault(memory.machine_kind(gpu, int(row["gpus"])), []).append(gpu.memory_bytes / GIB - free)
    return taken


def sglang_errors_left_out():
    """Of each start whose kind of machine another source has too."""
    for source in {row["source"] for row in read("sglang_starts")}:
        others = sglang_start_up(source.__ne__)
        for kind, sizes in sglang_start_up(source.__eq__).items():
            if kind in others:
                yield from (abs(size - np.median(others[kind])) for size in sizes)


def main():
    taken = sglang_start_up()
    medians = {kind: round(float(np.median(sizes)), 2) for kind, sizes in taken.items()}
    worst = max(max(sizes) - medians[kind] for kind, sizes in taken.items())
    print(f"START_UP_GIB = {medians}\nSGLang: no start needed over {worst:.2f} GiB more")
    errors = list(sglang_errors_left_out())
    print(
        f"source left out, {len(errors)} starts: median {np.median(errors):.2f} GiB out,"
        f" worst {max(errors):.2f}\n"
    )
    rows, fitted = starts(), fit_all()
    print(f"GIB_EACH = {fitted.gib_each}\nIMAGE_KIB = {fitted.image_kib}")
    print(f"MARGIN_GIB, MARGIN_SHARE = {fitted.margin}")
    print(f"{len(rows)} starts from {len({row.source for row in rows})} sources")
    for name, shortfalls in fitted.shortfalls.items():
        print(
            f"{name}: median {np.median(abs(shortfalls)):.2f} GiB out, 90th percentile"
            f" {np.quantile(abs(shortfalls), 0.9):.2f}; {sum(shortfalls <= fitted.margins)} within a margin"
            f" whose median is {np.median(fitted.margins):.2f} GiB"
        )


if __name__ == "__main__":
    main()
