"""Opening a user's file: a limit on its size, and its name in every error."""

import gzip
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusionitr.errors import InputError

Place = str | os.PathLike[str]
MAX_BYTES = 4_000_000_000


@contextmanager
def opened(place: Place) -> Iterator[Path]:
    """Name the file in whatever is raised while it is read. Each library has errors of its own."""
    path = Path(place)
    try:
        yield path
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged, or of another kind ({error})"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def check_bytes(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a file that is too large once unpacked."""
    if size > limit:
        raise InputError(f"It holds more than {limit:,} bytes once unpacked, which is the limit.")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's contents, unpacked if it is gzipped."""
    check_bytes(path.stat().st_size, limit)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file, io.BytesIO() as data:
        while data.write(file.read(1 << 22)):
            check_bytes(data.tell(), limit)
        return data.getvalue()
