"""Libraries that only some sources need."""

from importlib import import_module
from typing import Any

from coreset.errors import CoresetError


def require(module: str, extra: str, name: str) -> Any:
    """The module, which this extra installs and which the data of this name needs."""
    try:
        return import_module(module)
    except ImportError as error:
        way_out = f'In the project\'s folder, run: pip install ".[{extra}]"'
        raise CoresetError(f"Reading {name} needs {module.partition('.')[0]}. {way_out}") from error
