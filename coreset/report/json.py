"""Facts as strict JSON."""

import json
import math
from typing import Any


def to_json(facts: dict[str, Any]) -> str:
    """JSON has no infinity, so such a value is null and `infinite` is true."""
    found: list[float] = []
    return json.dumps({**_finite(facts, found), "infinite": any(map(math.isinf, found))}, indent=2, allow_nan=False)


def _finite(value: Any, found: list[float]) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item, found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item, found) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return found.append(value)
    return value
