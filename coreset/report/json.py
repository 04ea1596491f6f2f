"""Render a document's facts as strict JSON."""

import json
import math

from coreset.report.document import Facts


def render_json(facts: Facts) -> str:
    """Return the facts as JSON text.

    JSON has neither NaN nor infinity, so those values become null. The added key `infinite` tells if any was infinite.
    """
    replaced: list[float] = []
    strict_facts = {key: _replace_non_finite(value, replaced) for key, value in facts.items()}
    strict_facts["infinite"] = any(math.isinf(value) for value in replaced)
    return json.dumps(strict_facts, indent=2, allow_nan=False)


def _replace_non_finite(value: object, replaced: list[float]) -> object:
    """Return a copy of a nested value with None for each NaN and infinity, and append those to `replaced`."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item, replaced) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item, replaced) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        replaced.append(value)
        return None
    return value
