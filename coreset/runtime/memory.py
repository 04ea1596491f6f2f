"""How much memory a run may take."""

import re
from pathlib import Path

import psutil

from coreset.errors import CoresetError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_SAFE_SHARE = 0.7
_SMALL = 50 * 10**6


def spare_bytes(memory: str | int | None) -> int:
    """What a run may add to this process before the whole passes `memory`, or a safe share of what is free."""
    used = psutil.Process().memory_info().rss
    if memory is not None:
        return int(parse_bytes(memory) - used)
    return int(_SAFE_SHARE * min([psutil.virtual_memory().available, *(limit - used for limit in _limits())]))


def parse_bytes(size: str | int) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]i?|)b?", str(size).strip().lower())
    if not found:
        raise CoresetError(f'--memory takes a size such as 2GB or 800MB, not "{size}".')
    return int(float(found[1]) * _UNITS[found[2]])


def _limits() -> list[int]:
    texts = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
    return [int(text) for text in texts if text.isdigit()]


def check_memory(needed: int, memory: str | int | None, cause: str) -> None:
    """For what grows with the data. Small needs are met from memory that the process has freed but still holds."""
    if needed > _SMALL and needed > (spare := spare_bytes(memory)):
        left = max(0, spare) // 10**6
        raise CoresetError(
            f"{cause} needs {needed // 10**6:,}MB for this data, and {left:,}MB is left. Raise --memory."
        )
