"""The folder of compiled functions, kept under a size limit: the least recently used go first.

To list thousands of entries after each write would cost more than compiling. So a writer appends
one byte for each kilobyte to a *tally* file, and the folder is only listed when the tally's length
passes the limit. Appending needs no lock between processes, and neither does deleting: a reader
that finds its entry gone compiles it again.
"""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from refcomp.disk import cache_folder, write_atomically
from refcomp.ir.errors import InputError

DEFAULT_MB = 1000
KEPT_SHARE = 0.9  # of the limit, after an eviction: the room that is left pays for the listing
TALLY = "tally"


@dataclass(frozen=True, order=True)
class Entry:
    used: float
    size: int
    path: Path


def kernels_folder() -> Path:
    return cache_folder() / "kernels"


def limit_mb() -> int:
    given = os.environ.get("REFCOMP_CACHE_MB") or str(DEFAULT_MB)
    if not given.strip().isdecimal():
        raise InputError(f"REFCOMP_CACHE_MB must be a whole number of megabytes, not {given!r}")
    return int(given)


def entries(folder: Path) -> list[Entry]:
    """From the least recently used to the most."""
    found = []
    for path in folder.glob("?" * 32 + ".zip"):
        with suppress(FileNotFoundError):  # another process has just evicted it
            status = path.stat()
            found.append(Entry(status.st_mtime, status.st_size, path))
    return sorted(found)


def path_of(digest: str) -> Path | None:
    """An entry holds code and pickles, so a folder that others can write to is not used."""
    folder = kernels_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    private = os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
    return folder / f"{digest}.zip" if private else None


def read(path: Path) -> bytes:
    """An entry's content. Its modification time records the use: access times are often off."""
    with suppress(OSError):
        os.utime(path)
    return path.read_bytes()


def write(path: Path, content: bytes) -> None:
    """Keep an entry, and make room. A full or read-only cache only costs time."""
    limit_kb = limit_mb() * 1000
    with suppress(InputError, OSError):
        write_atomically(path, content)
        with (path.parent / TALLY).open("ab", buffering=0) as tally:
            never_counted = tally.tell() == 0
            tally.write(bytes(_kilobytes(len(content))))
            if never_counted or tally.tell() > limit_kb:
                tally.truncate(0)  # first, so that a write meanwhile is counted twice, not missed
                tally.write(bytes(_evict(path.parent, int(limit_kb * KEPT_SHARE))))


def _evict(folder: Path, most_kb: int) -> int:
    """Delete the oldest entries until the rest fit. The result is the kilobytes that are left."""
    found = entries(folder)
    total_kb = sum(_kilobytes(entry.size) for entry in found)
    for entry in found:
        if total_kb <= most_kb:
            break
        with suppress(OSError):  # Windows cannot delete a file that is being read
            entry.path.unlink(missing_ok=True)
            total_kb -= _kilobytes(entry.size)
    return total_kb


def _kilobytes(size: int) -> int:
    return math.ceil(size / 1000)
