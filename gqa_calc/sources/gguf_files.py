"""Which of a repository's GGUF files are models, and which llama.cpp picks, as in its `download.cpp`."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

MAX_SPLITS = 1000
_SPLIT = r"(.+)-(\d{5})-of-(\d{5})\.gguf"
_SIDECAR = r"imatrix|mmproj|mtp-|dflash-|eagle3-|dspark-"
_LABEL = (
    r"(?i)(?<![a-z0-9])"
    r"(?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]{1,3})*|B?FP?(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)"
    r"(?![a-z0-9])"
)


def splits(name: str) -> list[str]:
    """All the files of the model that this one is, or is a part of."""
    split = re.fullmatch(_SPLIT, name)
    if not split or not 0 < int(split[3]) <= MAX_SPLITS:
        return [name]
    return [f"{split[1]}-{number:05}-of-{split[3]}.gguf" for number in range(1, int(split[3]) + 1)]


def models(files: Iterable[str]) -> list[str]:
    """Each model's first file, in the order of the listing."""
    return [
        name
        for name in files
        if name.endswith(".gguf") and not re.search(_SIDECAR, PurePosixPath(name).name) and _is_first(name)
    ]


def _is_first(name: str) -> bool:
    split = re.fullmatch(_SPLIT, name)
    return not split or int(split[2]) == 1


def pick(files: Iterable[str], tag: str | None = None) -> str | None:
    """The first model with this tag in its path. Without a tag: Q4_K_M, or Q8_0, or else the first."""
    candidates = models(files)
    for wanted in [tag] if tag else ["Q4_K_M", "Q8_0"]:
        pattern = re.compile(rf"(^|[-./]){re.escape(wanted)}[.-]", re.IGNORECASE)
        if found := next(filter(pattern.search, candidates), None):
            return found
    return candidates[0] if candidates and not tag else None


def label(name: str) -> str | None:
    """The quantisation in a file's path, as it is spelled there."""
    labels: list[str] = re.findall(_LABEL, name)
    return labels[-1] if labels else None


def model_name(name: str) -> str:
    """What the quantisations of one model have in common."""
    file = PurePosixPath(name).name
    stem = split[1] if (split := re.fullmatch(_SPLIT, file)) else file.removesuffix(".gguf")
    return re.sub(r"[-._]+", "-", re.sub(_LABEL, "", stem)).strip("-").lower()


def bits(name: str) -> int:
    """The number in a file's type: 4 for Q4_K_M, 16 for F16, and 0 without one."""
    number = re.search(r"\d+", label(name) or "")
    return int(number[0]) if number else 0


def projector(files: Iterable[str], model: str) -> str | None:
    """The tower that comes with a model: from the nearest folder up, and then of the nearest width."""
    folders = PurePosixPath(model).parents
    found = [
        name
        for name in files
        if name.endswith(".gguf") and "mmproj" in name and PurePosixPath(name).parent in folders
    ]
    return min(found, key=lambda name: (-name.count("/"), abs(bits(name) - bits(model))), default=None)


def is_retired(name: str) -> bool:
    """llama.cpp no longer loads the types that were repacked for one processor, such as Q4_0_4_8."""
    return bool(re.search(r"_[48]_[48]$", label(name) or ""))
