"""Every option, declared once with its default, its help and its rules, in groups that commands share.

The API takes the options as keywords and checks them with `parse_options`. cli/flags.py builds the flags from the same
fields, and keywords.py repeats their names and types for type checkers. option_spec.py says which options combine.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError, Option, did_you_mean
from coreset.option_spec import OptionGroup, declare, find_conflict, trains_autoencoder

COLUMN_TYPES = ("number", "category", "date", "text", "image", "vector", "ignored")
PURPOSES = ("likeness", "evaluation", "training", "coverage", "labelling")
MEASURES = ("kl", "symmetric-kl", "chi-square", "squared-error", "ks")
COMBINES = ("mean", "mean-square", "max")
PERIODS = ("hour", "day", "week", "month", "none")
ROW_SOURCES = ("keep_rows", "exclude_rows", "exclude_like", "labels")  # Each of these options takes several tables.
DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
DEFAULT_SIMILARITY = 0.8  # Two rows that are at least this similar are near-duplicates.
DEFAULT_TOLERANCE = 0.1  # A column has drifted if its distance is at least this.
# The names that pandas and scikit-learn have for our options, so that an error can suggest ours.
_SYNONYMS = {"n": "size", "frac": "size", "random_state": "seed", "n_jobs": "jobs"}
_SYNONYMS |= {"y": "label", "groups": "group", "test_size": "test", "n_splits": "folds"}


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    """Overrides for how a file is read. Whatever is None is detected from the file."""

    title = "Reading"
    separator: str | None = declare(None, "The delimiter: a character, tab, space (any run of them) or none.", "X")
    encoding: str | None = declare(None, "The text encoding, such as cp1252.")
    header: bool | None = declare(None, "Whether the first row has the column names.")
    skip: int | None = declare(None, "How many lines to skip above the table.", "N", minimum=0)
    header_lines: int | None = declare(None, "How many lines the header has, such as names and units.", "N", minimum=0)
    footer: int | None = declare(None, "How many non-blank lines to skip below the table.", "N", minimum=0)
    decimal: str | None = declare(None, 'The decimal mark: "." or ",".', "X")
    dates: str | None = declare(None, "How to read a date like 01/02/2024.", "ORDER", choices=(DAY_FIRST, MONTH_FIRST))
    quote: str | None = declare(None, "The quote character, or none.", "X")
    sheet: str | None = declare(None, "The Excel sheet, by name or by number from 1, or the JSON key, to read.")
    table: Sequence[str] = declare((), "The database table or view to read. To compare two, give both.", many=True)
    query: Sequence[str] = declare((), "A SELECT statement that gives the rows of a database.", "SQL", many=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table and self.query:
            advice = " both say which rows to read. Give only one of them."
            raise CoresetError(Option("table"), " and ", Option("query"), advice)
        if None not in (self.header, self.header_lines) and self.header != bool(self.header_lines):
            given = Option("header", self.header), " contradicts ", Option("header_lines", self.header_lines)
            raise CoresetError(*given, ". Give only one of them.")
        if self.decimal not in (None, ".", ","):
            raise CoresetError(Option("decimal"), f' takes "." or ",", not "{self.decimal}".')

    @property
    def database_option(self) -> Option:
        """The option that chose a database's rows."""
        return Option("table" if self.table else "query")

    @property
    def statement_count(self) -> int:
        return len(self.table) + len(self.query)


@dataclass(frozen=True)
class ColumnOptions(OptionGroup):
    """Which columns are matched, and as what types."""

    title = "Columns"
    label: Any = declare(None, "The class or target column, by name or by position, such as -1.", "COLUMN")
    columns: Sequence[str | int] = declare(
        (), "Use only these columns. Written rows keep the others.", "A,B", many=True
    )
    ignore: Sequence[str | int] = declare((), "Do not use this column. Written rows keep it.", "COLUMN", many=True)
    drop: Sequence[str | int] = declare(
        (), "Do not use this column, and omit it from written rows.", "COLUMN", many=True
    )
    kinds: Any = declare((), f"Set a column's type: {', '.join(COLUMN_TYPES)}.", "COLUMN=TYPE", many=True)
    features: Any = declare(None, "Your own embeddings, one for each row of the data.", "FILE.npy")
    embed: str | None = declare(None, "A pretrained model that embeds text or images, or 'pixels'.", "MODEL")
    roles: Sequence[str] = declare((), "In chat transcripts, use only these roles' messages.", "A,B", many=True)


@dataclass(frozen=True)
class ModelOptions(OptionGroup):
    """What shapes the encoder and its latent axes."""

    title = "Model"
    encoder: str = declare(
        "autoencoder", "What reduces each row to a few numbers, its latent axes.", choices=("autoencoder", "pca")
    )
    preset: str | None = declare(None, "Follow McCaffrey's method exactly, with no swaps.", choices=("original",))
    latent_dim: int = declare(4, "The number of latent axes.", "N", minimum=1, maximum=256)
    bins: int = declare(10, "The number of histogram bins on each latent axis.", "N", minimum=2, maximum=256)
    layers: Sequence[int] = declare((), "The widths of the encoder's hidden layers.", "400,30", many=True)
    steps: int | None = declare(None, "The autoencoder's training steps, 100 by default.", "N", minimum=1)
    epochs: int | None = declare(None, ("Training epochs, instead of ", Option("steps"), "."), "N", minimum=1)
    batch_size: int | None = declare(None, "The rows in each training step, 128 by default.", "N", minimum=1)
    device: str = declare("auto", "Where neural networks run.", choices=("auto", "cpu", "cuda", "mps"))

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = [width.strip() for given in self.layers for width in str(given).split(",") if width.strip()]
        if not all(width.isdigit() and 0 < int(width) <= 16384 for width in widths):
            raise CoresetError(Option("layers"), " takes widths from 1 to 16,384, such as 400,30.")
        self._set("layers", tuple(map(int, widths)))

    @property
    def original(self) -> bool:
        """Whether the published method is followed exactly."""
        return self.preset == "original"


@dataclass(frozen=True)
class ScoringOptions(OptionGroup):
    """How the divergence between two sets of frequency vectors is computed."""

    title = "Scoring"
    measure: str | Callable[..., float] = declare("kl", "The divergence on each latent axis.", choices=MEASURES)
    combine: str = declare("mean", "How the axes' divergences are combined into one.", choices=COMBINES)
    smoothing: float | None = declare(
        None, "A pseudocount that keeps the divergence finite if a bin is empty, 1 by default.", "X", minimum=0.0
    )

    def under(self, model: ModelOptions) -> "ScoringOptions":
        """Return these options under the model's preset: by default, the original method does not smooth."""
        return replace(self, smoothing=0.0) if model.original and self.smoothing is None else self


@dataclass(frozen=True)
class SearchOptions(OptionGroup):
    """How the rows are chosen."""

    title = "Search"
    trials: int = declare(200, "How many random subsets to try first.", "N", minimum=1, maximum=1_000_000)
    seed: int = declare(0, "The random seed. The same seed gives the same rows.", "N", minimum=0)
    refine: bool = declare(True, "Whether to improve the best trial by swapping rows, as is the default.")
    effort: int = declare(1, "Swap rows for this many times as long, to match better.", "N", minimum=1, maximum=100)
    purpose: str = declare(
        "likeness", "What the rows are for. likeness gives a representative subset.", "PURPOSE", choices=PURPOSES
    )
    model: Any = declare(None, "Reuse the encoder of a model from 'coreset fit'.", "FILE")
    student: Any = declare(None, "For training or labelling, your own scikit-learn estimator.", python_only=True)


@dataclass(frozen=True)
class ConstraintOptions(OptionGroup):
    """What the subset must obey, and what it must match."""

    title = "Constraints"
    stratify: Any = declare((), "Keep the share of each value or quantile of this column.", "COLUMN", many=True)
    min_per_class: int | None = declare(
        None, "Take at least this many rows of each class, and of each stratified value.", "N", minimum=1
    )
    balance: bool = declare(False, "Take the same number of rows from every class that has enough.")
    keep_rows: Any = declare((), "Rows to include: an earlier subset, or row numbers.", "FILE", many=True)
    exclude_rows: Any = declare((), "Rows never to choose, such as a test set, or row numbers.", "FILE", many=True)
    key: Any = declare((), "An id column by which to find kept, excluded or labelled rows.", "COLUMN", many=True)
    exclude_like: Any = declare(
        (), "Decontaminate: never choose a row that contains an item of this benchmark.", "FILE", many=True
    )
    group: Any = declare(None, "Keep together the rows that share a value of this column.", "COLUMN")
    group_count: int | None = declare(
        None, ("How many groups to choose, instead of ", Option("size"), "."), "N", minimum=1
    )
    weights: Any = declare(None, "A column of sample weights: how many times each row counts.", "COLUMN")
    unique: bool = declare(False, "Take one row of each duplicate cluster. A split keeps each cluster in one part.")
    target: Any = declare(None, "Match the distribution of this other dataset instead.", "FILE")
    certainty: Any = declare(
        (), "For evaluation: stratify by a model's confidence, or by earlier models' scores.", "A,B", many=True
    )
    proportional_to: Any = declare(None, "For evaluation: draw rows in proportion to this amount.", "COLUMN")
    labels: Any = declare(
        (), "For labelling: an earlier batch with its labels filled in. Repeat it for each batch.", "FILE", many=True
    )
    probabilities: Any = declare(None, "For labelling: your model's class probabilities, as columns or a file.", "A,B")
    within: Any = declare(
        None, "Find the size at which every column is within this distance of the dataset, such as 1%.", "X"
    )

    def __post_init__(self) -> None:
        # An array with a value for each row is one item, while a pandas Index (with `get_loc`) lists column names.
        if hasattr(self.stratify, "dtype") and not hasattr(self.stratify, "get_loc"):
            self._set("stratify", (self.stratify,))
        if _holds_row_values(self.certainty):
            self._set("certainty", (self.certainty,))
        for name in ROW_SOURCES:
            self._set(name, _as_sources(getattr(self, name)))
        super().__post_init__()


def _holds_row_values(given: object) -> bool:
    """Return whether this is a number for each row, as opposed to the names of columns."""
    if isinstance(given, list | tuple):
        return len(given) > 1 and not any(isinstance(item, str) for item in given)
    is_arrow = hasattr(given, "null_count")
    return is_arrow or (getattr(given, "ndim", 0) > 0 and not hasattr(given, "get_loc"))


def _as_sources(given: object) -> tuple[object, ...]:
    """Return the files, tables or selections that were given. A list of numbers, texts or records is one source."""
    if given is None:
        return ()
    if not isinstance(given, list | tuple) or any(isinstance(item, Mapping) for item in given):
        return (given,)
    are_files = any(isinstance(item, Path) or (isinstance(item, str) and os.path.exists(item)) for item in given)  # noqa: PTH110
    are_collections = all(hasattr(item, "__len__") and not isinstance(item, str) for item in given)
    return tuple(given) if are_files or are_collections else (given,)


@dataclass(frozen=True)
class DuplicateOptions(OptionGroup):
    """Whether duplicates are looked for, and how similar they must be."""

    title = "Duplicates"
    find_copies: bool | None = declare(None, "Look for duplicates even in a large dataset, or do not look at all.")
    near: float = declare(
        DEFAULT_SIMILARITY, "The similarity at which rows are near-duplicates, 0.5 to 1.", "X", minimum=0.5, maximum=1.0
    )


@dataclass(frozen=True)
class ResourceOptions(OptionGroup):
    """What a run may use. None of it changes the rows."""

    title = "Resources"
    jobs: int | None = declare(None, "How many cores to use, all by default.", "N", minimum=-1024)
    memory: str | int | None = declare(None, "A limit on the memory used, such as 2GB.", "SIZE")
    scheduler: str | None = declare(None, "Run on the Dask cluster that has this scheduler.", "ADDRESS")
    cache: bool = declare(True, "Whether to cache models and embeddings, as is the default.")
    cache_dir: Path | str | None = declare(None, "The folder of the cache.", "FOLDER")
    progress: Callable[[str, int, int], None] | None = declare(
        None, "A function that is called with the stage, the work done and the total.", python_only=True
    )


@dataclass(frozen=True)
class DriftOptions(OptionGroup):
    """When a difference between two datasets matters."""

    title = "Drift"
    tolerance: Any = declare(
        (),
        f"The distance at which a column has drifted, {DEFAULT_TOLERANCE} by default. Repeat it to set single columns.",
        "[COLUMN=]X",
        many=True,
    )
    alpha: float = declare(0.001, "The significance level of the tests.", "X", minimum=0.0, maximum=1.0)


@dataclass(frozen=True)
class HistoryOptions(OptionGroup):
    """How the reference data is cut into periods, from which a comparison learns what is normal."""

    title = "History"
    time: Any = declare(None, "The column with each row's date, by default the only date column.", "COLUMN")
    period: str | None = declare(
        None, "The time that one load covers. By default, 'compare' infers it from the load.", choices=PERIODS
    )


@dataclass(frozen=True)
class SplitOptions(OptionGroup):
    """The parts of a split."""

    title = "Splitting"
    test: int | float | str | None = declare(
        None, ("The test set's size, as a count or a share: 20% by default, or none with ", Option("folds"), "."), "N"
    )
    validation: int | float | str | None = declare(None, "A validation set's size, as a count or a share.", "N")
    folds: int | None = declare(None, "Make this many cross-validation folds.", "K", minimum=2, maximum=250)
    time: Any = declare(None, "Split by this date column, so that the test rows are the latest.", "COLUMN")
    gap: Any = declare(
        None, ("With ", Option("time"), ", the time to leave out between the parts, such as 7d."), "SPAN"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gap is not None and self.time is None:
            cause = " is a span of time between the parts. Name the column of times with "
            raise CoresetError(Option("gap"), cause, Option("time"), ".")


@dataclass(frozen=True)
class EstimateOptions(OptionGroup):
    """What is estimated from a sample."""

    title = "Estimating"
    by: Any = declare(None, "Also estimate for each value of this column.", "COLUMN")
    total: bool = declare(False, "Estimate the sum over the full dataset instead of the mean.")
    quantile: float | str | None = declare(None, "Estimate this quantile, such as 0.95, instead of the mean.", "SHARE")
    metric: Any = declare(
        None, "Score a model on the true labels: precision, recall, f1, auc or a scikit-learn metric."
    )
    predicted: Any = declare(None, ("The model's predicted classes or scores, for ", Option("metric"), "."), "COLUMN")
    minus: Any = declare(None, "Subtract the same statistic of this column, to compare two models.", "COLUMN")
    level: float | str = declare("95%", "The confidence level.", "SHARE")
    margin: float | str | None = declare(None, "Say how many more rows would reach this margin of error.", "SIZE")
    skip_empty: bool = declare(False, "Estimate only for the rows that have a value, and skip the empty cells.")

    def __post_init__(self) -> None:
        super().__post_init__()
        statistics = [option for option in self.given() if option.keyword in ("total", "quantile", "metric")]
        if len(statistics) > 1:
            raise CoresetError(statistics[0], " and ", statistics[1], " are different statistics. Give one.")
        if (self.metric is None) != (self.predicted is None):
            raise CoresetError(Option("metric"), " and ", Option("predicted"), " go together. Give both.")
        if self.quantile is not None and not 0 < parse_share(self.quantile) < 1:
            rule = " takes a share between 0 and 1, such as 0.95 or 95%"
            raise CoresetError(Option("quantile"), f'{rule}, not "{self.quantile}".')
        if (margin := self.margin_for(1)) is not None and not margin > 0:
            raise CoresetError(
                Option("margin"), f' takes a share such as 1%, or a number above 0, not "{self.margin}".'
            )

    def margin_for(self, whole: float) -> float | None:
        """Return the margin of error that was asked for. A percentage is taken of `whole`."""
        if self.margin is None:
            return None
        text = str(self.margin).strip()
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):  # In any other place, a comma is a decimal mark.
            text = text.replace(",", "")
        return parse_share(text) * (abs(whole) if text.endswith("%") else 1)

    @property
    def confidence_level(self) -> float:
        """The confidence level as a share, from "95%", 95 or 0.95."""
        share = parse_share(self.level)
        share = share / 100 if share >= 50 else share
        if not 0.5 <= share < 1:
            rule = " takes a share from 50% to below 100%, such as 90% or 0.9"
            raise CoresetError(Option("level"), f'{rule}, not "{self.level}".')
        return share


@dataclass(frozen=True)
class EvaluateOptions(OptionGroup):
    """Which subsets an evaluation tries."""

    title = "Evaluating"
    sizes: Sequence[int | float | str] = declare((), "The subset sizes to try.", "250,1000,4000", many=True)
    repeats: int = declare(3, "How many subsets to try for each method and size.", "N", minimum=2, maximum=1_000)
    training: bool = declare(
        True, ("Whether to also try ", Option("purpose", "training"), ", which is the default and takes most time.")
    )


@dataclass(frozen=True)
class Options:
    """All the options of one call, parsed and checked. A group that the command does not take has its defaults."""

    reading: ReadOptions = ReadOptions()
    columns: ColumnOptions = ColumnOptions()
    model: ModelOptions = ModelOptions()
    scoring: ScoringOptions = ScoringOptions()
    search: SearchOptions = SearchOptions()
    constraints: ConstraintOptions = ConstraintOptions()
    duplicates: DuplicateOptions = DuplicateOptions()
    resources: ResourceOptions = ResourceOptions()
    drift: DriftOptions = DriftOptions()
    history: HistoryOptions = HistoryOptions()
    split: SplitOptions = SplitOptions()
    estimate: EstimateOptions = EstimateOptions()
    evaluate: EvaluateOptions = EvaluateOptions()

    def given_values(self) -> dict[str, object]:
        """Return the keyword and the value of each option that differs from its default."""
        return {name: value for group in vars(self).values() for name, value in group.given_values().items()}


def parse_options(keywords: Mapping[str, Any], *groups: type[OptionGroup], size: object = None) -> Options:
    """Sort a call's keywords into the groups that its command takes. Refuse other keywords, and any that conflict."""
    known = {item.name for group in groups for item in fields(group)}
    if unknown := keywords.keys() - known:
        name = min(unknown)
        hint = f"Use {_SYNONYMS[name]}." if name in _SYNONYMS else did_you_mean(name, sorted(known))
        raise CoresetError(f'There is no option "{name}". {hint}')
    attribute_of = {item.type: item.name for item in fields(Options)}
    parsed: dict[str, Any] = {}
    for group in groups:
        values = {item.name: keywords[item.name] for item in fields(group) if item.name in keywords}
        parsed[attribute_of[group]] = group(**values)
    options = Options(**parsed)
    given = options.given_values() | ({} if size is None else {"size": size})
    if conflict := find_conflict(given):
        raise conflict
    if options.model.original:
        search = replace(options.search, refine=False)  # The original method does not refine.
        options = replace(options, search=search, scoring=options.scoring.under(options.model))
    elif not trains_autoencoder(given):
        options = replace(options, model=replace(options.model, encoder="pca"))
    return options


def parse_share(given: float | str) -> float:
    """Return a share such as 5% or 0.05 as a fraction, or NaN if it is not a number."""
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return float("nan")
    return number / 100 if text.endswith("%") else number
