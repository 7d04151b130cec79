"""Finding a bundled model by name. Only the file asked for is ever parsed."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The wheel holds presets/ inside the package; a checkout has it beside the package.
FOLDER = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "presets"


def paths() -> dict[str, Path]:
    """Each preset's file by name, with numbers in their order: 8b before 70b."""
    found = sorted(
        FOLDER.glob("models/*.yaml"), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(6), path.stem)
    )
    return {path.stem: path for path in found}


def plain_name(name: str) -> str:
    """Without case or punctuation, except that digits stay apart: gemma-3-1b is not gemma-31b."""
    words = re.sub(r"[\s._-]+", " ", name.lower())
    return re.sub(r"(?<!\d) | (?!\d)", "", words)


def find(name: str) -> Path | None:
    wanted = plain_name(name)
    return next((path for path in FOLDER.glob("models/*.yaml") if plain_name(path.stem) == wanted), None)


def with_source(source: str) -> Path | None:
    """The model preset that names this source."""
    return with_line(f"source: {source}")


def with_line(text: str) -> Path | None:
    """The first model preset that has this line."""
    line = text.lower().encode(errors="replace")
    return next((path for path in paths().values() if line in path.read_bytes().lower().splitlines()), None)
