"""The keywords of the public functions, with their types, for editors and type checkers. No run imports this module.

options.py declares each option with its default and its help. These types say what a caller may pass, so an option that
takes several values also takes one. `Any` stands for a name, an array or a table of any library. A keyword that a
function names in its own signature is left out of its class. tests/test_keywords.py checks that the two modules agree.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict


class _ReadKeywords(TypedDict, total=False):
    separator: str | None
    encoding: str | None
    header: bool | None
    skip: int | None
    header_lines: int | None
    footer: int | None
    decimal: str | None
    dates: str | None
    quote: str | None
    sheet: str | None
    table: Sequence[str] | str
    query: Sequence[str] | str


class _ColumnKeywords(TypedDict, total=False):
    columns: Sequence[str | int] | str | int
    ignore: Sequence[str | int] | str | int
    drop: Sequence[str | int] | str | int
    kinds: Any
    features: Any
    embed: str | None
    roles: Sequence[str] | str


class _ModelKeywords(TypedDict, total=False):
    preset: str | None
    latent_dim: int
    bins: int
    layers: Sequence[int] | int
    steps: int | None
    epochs: int | None
    batch_size: int | None
    device: str


class _ScoringKeywords(TypedDict, total=False):
    measure: str | Callable[..., float]
    combine: str
    smoothing: float | None


class _DuplicateKeywords(TypedDict, total=False):
    find_copies: bool | None
    near: float


class _ResourceKeywords(TypedDict, total=False):
    jobs: int | None
    memory: str | int | None
    scheduler: str | None
    cache_dir: Path | str | None
    progress: Callable[[str, int, int], None] | None


class SelectKeywords(
    _ReadKeywords, _ColumnKeywords, _ModelKeywords, _ScoringKeywords, _DuplicateKeywords, _ResourceKeywords, total=False
):
    refine: bool
    effort: int
    purpose: str
    model: Any
    student: Any
    stratify: Any
    min_per_class: int | None
    group_count: int | None
    balance: bool
    keep_rows: Any
    exclude_rows: Any
    key: Any
    exclude_like: Any
    group: Any
    weights: Any
    unique: bool
    target: Any
    certainty: Any
    proportional_to: Any
    labels: Any
    probabilities: Any
    within: Any


class EstimateKeywords(_ReadKeywords, total=False):
    by: Any
    total: bool
    quantile: float | str | None
    metric: Any
    predicted: Any
    minus: Any
    level: float | str
    margin: float | str | None
    skip_empty: bool


class FitKeywords(_ReadKeywords, _ColumnKeywords, _ModelKeywords, _ResourceKeywords, total=False):
    label: Any
    encoder: str
    cache: bool
    time: Any
    period: str | None


class CompareKeywords(FitKeywords, _ScoringKeywords, _DuplicateKeywords, total=False):
    tolerance: Any
    alpha: float


class SplitKeywords(_ReadKeywords, _ColumnKeywords, _DuplicateKeywords, _ResourceKeywords, total=False):
    cache: bool


class EvaluateKeywords(_ReadKeywords, _ColumnKeywords, _ModelKeywords, _ResourceKeywords, total=False):
    encoder: str
    cache: bool


class InspectKeywords(_ReadKeywords, _ColumnKeywords, _DuplicateKeywords, total=False):
    label: Any
