"""Opening a user's file: a limit on its size, and its name in every error."""

import gzip
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusionitr.errors import InputError
from fusionitr.inputs.limits import MAX_BYTES, check_limit

Place = str | os.PathLike[str]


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


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's contents, unpacked if it is gzipped."""
    check_limit(path.stat().st_size, limit, "bytes")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file, io.BytesIO() as data:
        while data.write(file.read(1 << 22)):
            check_limit(data.tell(), limit, "bytes or more once unpacked")
        return data.getvalue()
