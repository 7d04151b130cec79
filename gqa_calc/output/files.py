"""Output files: each replaces only a file of its own kind, and only once it is whole."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gqa_calc.errors import InputError

# How a file of each kind starts
_STARTS = {
    "CSV": rb"(\xef\xbb\xbf)?\"?model\"?[,;\t]",
    "PNG": rb"\x89PNG",
    "SVG": rb"(?s)\s*<.*\bsvg\b",
    "hardware": rb"(?s)(.*\n)?bandwidth *:",
}
# A binary file, JSON or YAML: what a file that is named .csv may be instead
_NOT_CSV = rb"(?s)GGUF|.*\x00|(\xef\xbb\xbf)?\s*+([\[{]|---|(#[^\n]*+\s++)*\w+ *:\s)"


def is_stdout(path: Path) -> bool:
    """Whether the shell has this file open as stdout, which `/dev/stdout` always is."""
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


def _is_stream(path: Path) -> bool:
    """A pipe, a device or a descriptor that is open already. Those are written to, and never replaced."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(path.absolute()))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def _is_of_kind(path: Path, kind: str) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    if not start or re.match(_STARTS[kind], start):
        return True
    return kind == "CSV" and path.suffix.lower() == ".csv" and not re.match(_NOT_CSV, start)


def check_destinations(outputs: Iterable[tuple[Path, str]], inputs: Iterable[str]) -> None:
    """Refuse now what would fail after the work is done, or lose a file. Each output comes with its kind."""
    taken = {os.path.realpath(place) for name in inputs for place in (name, Path(name, "config.json"))}
    for path, kind in outputs:
        real = Path(os.path.realpath(path))
        if real.is_symlink():
            raise InputError(f"{path}: {os.strerror(errno.ELOOP)}; remove the link, or choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file.")
        if _is_stream(path):
            continue
        if not real.parent.is_dir():
            raise InputError(f"There is no folder {path.parent} to write {path.name} in; create it first.")
        if not os.access(path if path.exists() else real.parent, os.W_OK):
            raise InputError(f"{path} cannot be written; check its permissions, or choose another place.")
        if str(real) in taken:
            raise InputError(
                f"{path} is also an input or another output of this command; choose another name."
            )
        if path.exists() and not _is_of_kind(path, kind):
            raise InputError(
                f"{path} exists and is not a {kind} file, so it is not replaced; name another file to write."
            )
        taken.add(str(real))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` only once it is whole."""
    from tempfile import gettempdir

    target, is_stream = Path(os.path.realpath(path)), _is_stream(path)
    folder = Path(gettempdir()) if is_stream else target.parent
    draft = folder / f".gqa-calc-{os.urandom(6).hex()}{path.suffix}"
    try:
        draft.touch(0o600 if is_stream else 0o666, exist_ok=False)
        if target.is_file() and not is_stream:
            shutil.copymode(target, draft)
        yield draft
        if is_stream:
            with draft.open("rb") as whole, path.open("ab") as stream:
                shutil.copyfileobj(whole, stream)
        else:
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path} was not written ({error.strerror}); free some space, or choose another place."
        ) from None
    finally:
        draft.unlink(missing_ok=True)
