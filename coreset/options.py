"""The options that commands share. The API takes them as keywords, and the command line builds its flags from them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

from coreset.errors import CoresetError, Option, did_you_mean

KINDS = ("number", "category", "date", "text", "image", "vector", "ignored")
PURPOSES = ("likeness", "evaluation", "training")
MEASURES = ("kl", "symmetric-kl", "chi-square", "squared-error", "ks")
COMBINES = ("mean", "mean-square", "max")
_HABITS = {  # the names that pandas and scikit-learn have for our options
    "n": "size",
    "frac": "size",
    "random_state": "seed",
    "n_jobs": "jobs",
    "y": "label",
    "groups": "group",
    "test_size": "test",
    "n_splits": "folds",
}


def option_field(default: Any, text: str, takes: str = "", **rules: Any) -> Any:
    """A field with its help. `takes` names its value; the rules are `choices`, `least`, `most`, `many` and `flag`."""
    return field(default=default, metadata={"help": text, "takes": takes, **rules})


def flag_of(item: Field[Any]) -> str:
    return str(item.metadata.get("flag", "--" + item.name.replace("_", "-")))


@dataclass(frozen=True)
class OptionGroup:
    """Checks each field against its rules."""

    title: ClassVar[str]  # The heading of these options in --help.

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if item.metadata.get("many") and isinstance(value, str | int | float):
                object.__setattr__(self, item.name, (value,))
            elif item.metadata.get("many") and not isinstance(value, Mapping):
                object.__setattr__(self, item.name, () if value is None else tuple(value))
            elif (value is not None or item.default is not None) and not callable(value):
                _check(flag_of(item), value, item.metadata)

    def has(self, item: Field[Any]) -> bool:
        """Whether this option was given. Its value may be an array, which has no truth."""
        value = getattr(self, item.name)
        return value is not item.default and not (isinstance(value, tuple) and not value)

    def given(self) -> list[Option]:
        """Return the options that were given, in the order of the fields, as parts for an error."""
        return [Option(item.name) for item in fields(self) if self.has(item)]


def _check(flag: str, value: Any, rules: Mapping[str, Any]) -> None:
    if "choices" in rules and value not in rules["choices"]:
        raise CoresetError(f'{flag} takes {", ".join(rules["choices"])}, not "{value}".')
    if "least" not in rules:
        return
    whole = isinstance(rules["least"], int)
    if not hasattr(value, "__index__" if whole else "__float__"):
        raise CoresetError(f"{flag} takes a {'whole ' if whole else ''}number, not {value!r}.")
    if not rules["least"] <= value <= rules.get("most", value):
        span = f"from {rules['least']} to {rules['most']:,}" if "most" in rules else f"{rules['least']} or more"
        raise CoresetError(f"{flag} must be {span}, not {value}.")


@dataclass(frozen=True)
class ColumnOptions(OptionGroup):
    """Which columns are matched, and as what."""

    title = "Columns"

    label: Any = option_field(None, "The class or target column: a name, or a position such as -1.", "COLUMN")
    columns: Sequence[str | int] = option_field((), "Match only these.", "A,B", many=True)
    ignore: Sequence[str | int] = option_field((), "Not matched, still written.", "COLUMN", many=True)
    drop: Sequence[str | int] = option_field((), "Neither matched nor written.", "COLUMN", many=True)
    kinds: Any = option_field((), f"Read a column as {', '.join(KINDS)}.", "COLUMN=KIND", many=True, flag="--as")
    features: Any = option_field(None, "Ready-made embeddings, a row for each row of the data.", "FILE.npy")
    embed: str | None = option_field(None, "A pretrained model for text or images, or 'pixels'.", "MODEL")
    roles: Sequence[str] = option_field((), "Match only what these say in a chat.", "user,assistant", many=True)


@dataclass(frozen=True)
class ModelOptions(OptionGroup):
    """What shapes the encoder and its latent axes."""

    title = "Model"

    encoder: str = option_field("autoencoder", "Where the latent axes come from.", choices=("autoencoder", "pca"))
    preset: str | None = option_field(None, "The published recipe, exactly.", choices=("original",))
    latent_dim: int = option_field(4, "How many latent axes.", "N", least=1, most=256)
    bins: int = option_field(10, "Bins on each latent axis.", "N", least=2, most=256)
    layers: Sequence[int] = option_field((), "The hidden layers' widths, from the input inwards.", "400,30", many=True)
    steps: int | None = option_field(None, "Training steps, 100 unless told.", "N", least=1)
    epochs: int | None = option_field(None, "Passes over the training rows, in place of --steps.", "N", least=1)
    batch_size: int | None = option_field(None, "Rows in a training step, 128 unless told.", "N", least=1)
    device: str = option_field("auto", "Where networks run.", choices=("auto", "cpu", "cuda", "mps"))

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = [width for given in self.layers for width in str(given).split(",")]
        if not all(width.strip().isdigit() and 0 < int(width) <= 16384 for width in widths):
            raise CoresetError("--layers takes widths from 1 to 16,384, such as 400,30.")
        object.__setattr__(self, "layers", tuple(map(int, widths)))
        if self.original and self.encoder == "pca":
            raise CoresetError("--preset original trains an autoencoder. Leave out --encoder pca.")

    @property
    def original(self) -> bool:
        return self.preset == "original"


@dataclass(frozen=True)
class ScoringOptions(OptionGroup):
    """How a subset's frequency vectors are scored."""

    title = "Scoring"

    measure: str | Callable[..., float] = option_field(
        "kl", "How two frequency vectors are compared.", choices=MEASURES
    )
    combine: str = option_field("mean", "How the latent axes' values become one.", choices=COMBINES)
    smoothing: float | None = option_field(
        None, "Pseudo-rows that keep the value finite, 1 unless told.", "X", least=0.0
    )

    def under(self, model: ModelOptions) -> "ScoringOptions":
        """The original recipe does not smooth."""
        return replace(self, smoothing=0.0) if model.original and self.smoothing is None else self


@dataclass(frozen=True)
class SearchOptions(OptionGroup):
    """How the rows are chosen."""

    title = "Search"

    trials: int = option_field(200, "How many random subsets are scored.", "N", least=1, most=1_000_000)
    seed: int = option_field(0, "The same seed gives the same rows.", "N", least=0)
    refine: bool = option_field(True, "Improve the best trial by swapping rows.")
    purpose: str = option_field("likeness", "What the rows are for.", "PURPOSE", choices=PURPOSES, flag="--for")
    model: Any = option_field(None, "Use the encoder in a file from 'coreset fit'.", "FILE")
    student: Any = field(default=None, metadata={"doc": "For training, your own scikit-learn estimator to teach."})

    def under(self, model: ModelOptions) -> "SearchOptions":
        """The original recipe does not refine."""
        return replace(self, refine=False) if model.original else self


@dataclass(frozen=True)
class ConstraintOptions(OptionGroup):
    """What the subset must obey, and what it must match."""

    title = "Constraints"

    stratify: Any = option_field((), "Keep this column's shares, numbers by quantiles.", "COLUMN", many=True)
    min_per_class: int | None = option_field(None, "At least this many rows of every class.", "N", least=1)
    balance: bool = option_field(False, "The same number of rows for every class, as far as each has them.")
    keep_rows: Any = option_field((), "Rows that must be in: row numbers or an earlier subset.", "FILE", many=True)
    exclude_rows: Any = option_field(
        (), "Rows that must stay out: row numbers or an earlier subset.", "FILE", many=True
    )
    exclude_like: Any = option_field((), "Keep out whatever resembles a row of this file.", "FILE", many=True)
    group: Any = option_field(None, "Rows with the same value go in or stay out together.", "COLUMN")
    weights: Any = option_field(None, "How many times each row counts.", "COLUMN")
    unique: bool = option_field(False, "Take one row of a family of copies or of equal rows; in a split, one side.")
    target: Any = option_field(None, "Choose rows that look like this data set instead.", "FILE")
    certainty: Any = option_field(
        (), "For evaluation: a model's confidence, or known models' scores.", "A,B", many=True
    )
    within: Any = option_field(None, "In place of --size: the largest gap that any column may have, such as 1%.", "GAP")

    def __post_init__(self) -> None:
        if hasattr(self.stratify, "dtype") and not hasattr(self.stratify, "get_loc"):  # a value a row, not names
            object.__setattr__(self, "stratify", (self.stratify,))
        if _holds_values(self.certainty):
            object.__setattr__(self, "certainty", (self.certainty,))
        for name in ("keep_rows", "exclude_rows", "exclude_like"):
            object.__setattr__(self, name, _each_source(getattr(self, name)))
        super().__post_init__()


def _holds_values(given: Any) -> bool:
    """Whether this is a number for each row, and not columns' names."""
    if isinstance(given, list | tuple):
        return len(given) > 1 and not any(isinstance(item, str) for item in given)
    return hasattr(given, "null_count") or (getattr(given, "ndim", 0) > 0 and not hasattr(given, "get_loc"))


def _each_source(given: Any) -> tuple[Any, ...]:
    """Several files, tables or selections come as a list. A list of numbers, texts or records is itself one source."""
    if given is None:
        return ()
    if not isinstance(given, list | tuple) or any(isinstance(item, Mapping) for item in given):
        return (given,)
    are_files = any(isinstance(item, Path) or (isinstance(item, str) and os.path.exists(item)) for item in given)  # noqa: PTH110
    are_collections = all(hasattr(item, "__len__") and not isinstance(item, str) for item in given)
    return tuple(given) if are_files or are_collections else (given,)


@dataclass(frozen=True)
class ResourceOptions(OptionGroup):
    """What a run may use. None of it changes the rows."""

    title = "Resources"

    jobs: int | None = option_field(None, "How many cores to use, all unless told.", "N", least=-1024)
    memory: str | int | None = option_field(None, "The most that the process may take, such as 2GB.", "SIZE")
    scheduler: str | None = option_field(None, "Run the partitions on this Dask scheduler.", "ADDRESS")
    cache: bool = option_field(True, "Keep and reuse the trained model.")
    cache_dir: Path | str | None = option_field(None, "The cache's folder.", "FOLDER")
    progress: Callable[[str, int, int], None] | None = field(
        default=None, metadata={"doc": "Is called with the stage, the rows done and their total."}
    )


def sort_options(given: Mapping[str, Any], *groups: type) -> list[Any]:
    """One instance of each group, from keywords that must all belong to one."""
    names = [{item.name for item in fields(group)} for group in groups]
    known = set().union(*names)
    if unknown := sorted(given.keys() - known):
        hint = f"Use {_HABITS[unknown[0]]}." if unknown[0] in _HABITS else did_you_mean(unknown[0], sorted(known))
        raise CoresetError(f'There is no option "{unknown[0]}". {hint}')
    return [
        group(**{name: given[name] for name in own & given.keys()}) for group, own in zip(groups, names, strict=True)
    ]


def parse_size(size: int | float | str, total: int, name: str, keyword: str = "size") -> int:
    """A count such as 1000, or a share such as 5% or 0.05, as a number of rows."""
    flag = Option(keyword).as_flag()
    if not isinstance(size, str) and getattr(size, "ndim", hasattr(size, "__len__")):
        raise CoresetError(f"{flag} takes a count or a share, not a {type(size).__name__}. Give labels as --label.")
    text = str(size).strip().replace("_", "")
    if text.replace(",", "").isdigit() and all(len(part) == 3 for part in text.split(",")[1:]) and text[:2] != "0,":
        count = int(text.replace(",", ""))
    else:
        count = _rows_in_share(text, total, flag)
    if count < 1:
        raise CoresetError(f"{flag} {size} is no rows. Ask for 1 or more.")
    if count > total:
        raise CoresetError(f"{flag} {size} is more than the {total:,} rows of {name}.")
    return count


def parse_share(given: float | str) -> float:
    """Such as 5% or 0.05. Anything else is NaN."""
    text = str(given).strip()
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return float("nan")


def _rows_in_share(text: str, total: int, flag: str) -> int:
    share = parse_share(text)
    if share > 1 and share.is_integer() and not text.endswith("%"):
        return int(share)
    if not 0 < share <= 1:
        raise CoresetError(
            f'{flag} takes a count such as 1000, or a share up to 100% such as 5% or 0.05, not "{text}".'
        )
    return max(1, round(share * total))


DAY_FIRST, MONTH_FIRST = "day-first", "month-first"


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    """Overrides for how a file is read. None means that it is found from the file."""

    title = "Reading"

    separator: str | None = option_field(
        None, "One character, tab, space (runs of them) or none (a line is a cell).", "X"
    )
    encoding: str | None = option_field(None, "The text's encoding, such as cp1252.", "NAME")
    header: bool | None = option_field(None, "Whether the first row holds the names.")
    skip: int | None = option_field(None, "Lines above the table.", "N", least=0)
    decimal: str | None = option_field(None, 'The decimal mark: "." or ",".', "X")
    dates: str | None = option_field(None, "How to read 01/02/2024.", choices=(DAY_FIRST, MONTH_FIRST))
    quote: str | None = option_field(None, "The quoting character, or none.", "X")
    sheet: str | None = option_field(None, "A workbook's sheet: its name, or a number from 1.", "NAME")
    table: Sequence[str] = option_field(
        (), "A database's table or view. 'compare' takes one for each.", "NAME", many=True
    )
    query: Sequence[str] = option_field((), "A SELECT statement that gives a database's rows.", "SQL", many=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table and self.query:
            raise CoresetError("--table and --query both say which rows to read. Give only one of them.")
        if self.decimal not in (None, ".", ","):
            raise CoresetError(f'--decimal takes "." or ",", not "{self.decimal}".')

    @property
    def database_flag(self) -> str:
        return "--table" if self.table else "--query"

    @property
    def database_option(self) -> Option:
        """The option that chose a database's rows."""
        return Option("table" if self.table else "query")

    @property
    def statement_count(self) -> int:
        return len(self.table) + len(self.query)


NEAR = 0.8


@dataclass(frozen=True)
class DuplicateOptions(OptionGroup):
    """Whether copies are looked for, and how near they are."""

    title = "Copies"

    find_copies: bool | None = option_field(None, "Look for copies even in large data, or not at all.")
    near: float = option_field(NEAR, "The least similarity of a copy, from 0.5 to 1.", "X", least=0.5, most=1.0)


DEFAULT_TOLERANCE = 0.1


@dataclass(frozen=True)
class DriftOptions(OptionGroup):
    """When a difference matters."""

    title = "Judging"

    tolerance: Any = option_field(
        (), f"The least gap that is large, {DEFAULT_TOLERANCE} unless told. Repeatable.", "[COLUMN=]X", many=True
    )
    alpha: float = option_field(0.001, "The p-value below which a gap is detectable.", "X", least=0.0, most=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tolerances()  # so that a wrong one costs no training

    def tolerances(self) -> dict[str | int | None, float]:
        """By column, and under None for all the others."""
        given = self.tolerance
        pairs = given.items() if isinstance(given, Mapping) else map(_column_and_value, given)
        return {None: DEFAULT_TOLERANCE} | {column: _checked(value) for column, value in pairs}


def _column_and_value(given: object) -> tuple[str | None, str]:
    column, _, value = str(given).rpartition("=")
    return column or None, value


def _checked(value: Any) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise CoresetError(f'--tolerance takes a number from 0 to 1, or COLUMN=NUMBER, not "{value}".')


@dataclass(frozen=True)
class SplitOptions(OptionGroup):
    """The parts of a split."""

    title = "Splitting"

    test: int | float | str | None = option_field(None, "A count or a share: 20% unless told, none with --folds.", "N")
    validation: int | float | str | None = option_field(None, "A count or a share for a third part.", "N")
    folds: int | None = option_field(None, "Part the rest into this many folds.", "K", least=2, most=250)
    time: Any = option_field(None, "Test on later rows than are trained on. Folds then roll.", "COLUMN")
    gap: Any = option_field(None, "With --time, leave out this long before each later part, such as 7d.", "SPAN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gap is not None and self.time is None:
            raise CoresetError("--gap is a span of time between the parts. Name the column of times with --time.")


@dataclass(frozen=True)
class EstimateOptions(OptionGroup):
    """What is asked of the sample."""

    title = "Estimating"

    by: Any = option_field(None, "Also estimate for each value of this column.", "COLUMN")
    total: bool = option_field(False, "The sum over the whole parent, in place of the mean.")
    minus: Any = option_field(None, "Subtract this column, row by row: the difference between two models.", "COLUMN")
    level: Any = option_field("95%", "How often such an interval holds the truth.", "SHARE")
    skip_empty: bool = option_field(
        False, "Estimate only for rows that have a value, such as those a question applies to."
    )

    @property
    def coverage(self) -> float:
        share = parse_share(self.level)
        share = share / 100 if share >= 50 else share
        if not 0.5 <= share < 1:
            raise CoresetError(f'--level takes a share from 50% to below 100%, such as 90% or 0.9, not "{self.level}".')
        return share


@dataclass(frozen=True)
class EvaluateOptions(OptionGroup):
    """What an evaluation tries."""

    title = "Evaluating"

    sizes: Sequence[int | float | str] = option_field((), "Counts or shares to try.", "250,1000,4000", many=True)
    repeats: int = option_field(3, "Subsets of each kind and size.", "N", least=2, most=1_000)
    training: bool = option_field(True, "Also try coresets --for training, which take most of the time.")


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
    split: SplitOptions = SplitOptions()
    estimate: EstimateOptions = EstimateOptions()
    evaluate: EvaluateOptions = EvaluateOptions()


def parse_options(keywords: Mapping[str, Any], *groups: type[OptionGroup]) -> Options:
    """Sort a call's keywords into the groups that its command takes, and refuse any other keyword."""
    field_names = {item.type: item.name for item in fields(Options)}
    options = Options(**{field_names[type(group)]: group for group in sort_options(keywords, *groups)})
    return replace(options, search=options.search.under(options.model), scoring=options.scoring.under(options.model))
