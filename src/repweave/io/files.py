"""Opening a user's file: whatever goes wrong is an error that names it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from repweave.errors import InputError

PathLike = str | os.PathLike[str]


def check_file(path: Path, most_bytes: int | None = None) -> None:
    """Refuse a file that is missing, empty or larger than this."""
    with opening(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is needed.")
        if not path.is_file():
            raise InputError(f"{path} does not exist.{_suggestion(path)}")
        size = path.stat().st_size
    if not size:
        raise InputError(f"{path} is empty.")
    check_size(path, size, most_bytes or size)


def check_size(path: Path, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(
            f"{path} holds {size / 2**20:,.0f} MiB, and the limit for such a file is "
            f"{most_bytes / 2**20:,.0f} MiB."
        )


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Each format's library has errors of its own for a broken file; all become InputError."""
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied.") from None
    except MemoryError:
        raise InputError(f"{path} is too large for this machine's memory.") from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{path} cannot be read as a {path.suffix} file ({reason}). It may be cut short, "
            "damaged or named for the wrong format."
        ) from error


def _suggestion(path: Path) -> str:
    if not path.parent.is_dir():
        return ""
    names = {each.name.casefold(): each for each in islice(path.parent.iterdir(), 500)}
    same_stem = [name for name, each in names.items() if each.stem == path.name]
    close = same_stem or get_close_matches(path.name.casefold(), names, 1, 0.95)
    return f" Did you mean {names[close[0]].name}?" if close else ""
