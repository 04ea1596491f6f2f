"""The options that commands share. The API takes them as keywords, and the command line builds its flags from them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError, did_you_mean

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


def option(default: Any, text: str, takes: str = "", **rules: Any) -> Any:
    """A field with its help. `takes` names its value; the rules are `choices`, `least`, `most`, `many` and `flag`."""
    return field(default=default, metadata={"help": text, "takes": takes, **rules})


def flag_of(item: Field[Any]) -> str:
    return str(item.metadata.get("flag", "--" + item.name.replace("_", "-")))


@dataclass(frozen=True)
class Options:
    """Checks each field against its rules."""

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
class Columns(Options):
    """Which columns are matched, and as what."""

    label: Any = option(None, "The class or target column: a name, or a position such as -1.", "COLUMN")
    columns: Sequence[str | int] = option((), "Match only these.", "A,B", many=True)
    ignore: Sequence[str | int] = option((), "Not matched, still written.", "COLUMN", many=True)
    drop: Sequence[str | int] = option((), "Neither matched nor written.", "COLUMN", many=True)
    kinds: Any = option((), f"Read a column as {', '.join(KINDS)}.", "COLUMN=KIND", many=True, flag="--as")
    features: Any = option(None, "Ready-made embeddings, a row for each row of the data.", "FILE.npy")
    embed: str | None = option(None, "A pretrained model for text or images, or 'pixels'.", "MODEL")
    roles: Sequence[str] = option((), "Match only what these say in a chat.", "user,assistant", many=True)


@dataclass(frozen=True)
class Model(Options):
    """What shapes the encoder and its latent axes."""

    encoder: str = option("autoencoder", "Where the latent axes come from.", choices=("autoencoder", "pca"))
    preset: str | None = option(None, "The published recipe, exactly.", choices=("original",))
    latent_dim: int = option(4, "How many latent axes.", "N", least=1, most=256)
    bins: int = option(10, "Bins on each latent axis.", "N", least=2, most=256)
    layers: Sequence[int] = option((), "The hidden layers' widths, from the input inwards.", "400,30", many=True)
    steps: int | None = option(None, "Training steps, 100 unless told.", "N", least=1)
    epochs: int | None = option(None, "Passes over the training rows, in place of --steps.", "N", least=1)
    batch_size: int | None = option(None, "Rows in a training step, 128 unless told.", "N", least=1)
    device: str = option("auto", "Where networks run.", choices=("auto", "cpu", "cuda", "mps"))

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
class Scoring(Options):
    """How a subset's frequency vectors are scored."""

    measure: str | Callable[..., float] = option("kl", "How two frequency vectors are compared.", choices=MEASURES)
    combine: str = option("mean", "How the latent axes' values become one.", choices=COMBINES)
    smoothing: float | None = option(None, "Pseudo-rows that keep the value finite, 1 unless told.", "X", least=0.0)

    def under(self, model: Model) -> "Scoring":
        """The original recipe does not smooth."""
        return replace(self, smoothing=0.0) if model.original and self.smoothing is None else self


@dataclass(frozen=True)
class Search(Options):
    """How the rows are chosen."""

    trials: int = option(200, "How many random subsets are scored.", "N", least=1, most=1_000_000)
    seed: int = option(0, "The same seed gives the same rows.", "N", least=0)
    refine: bool = option(True, "Improve the best trial by swapping rows.")
    purpose: str = option("likeness", "What the rows are for.", "PURPOSE", choices=PURPOSES, flag="--for")
    model: Any = option(None, "Use the encoder in a file from 'coreset fit'.", "FILE")
    student: Any = field(default=None, metadata={"doc": "For training, your own scikit-learn estimator to teach."})

    def under(self, model: Model) -> "Search":
        """The original recipe does not refine."""
        return replace(self, refine=False) if model.original else self


@dataclass(frozen=True)
class Constraints(Options):
    """What the subset must obey, and what it must match."""

    stratify: Any = option((), "Keep this column's shares, numbers by quantiles.", "COLUMN", many=True)
    min_per_class: int | None = option(None, "At least this many rows of every class.", "N", least=1)
    balance: bool = option(False, "The same number of rows for every class, as far as each has them.")
    keep_rows: Any = option((), "Rows that must be in: row numbers or an earlier subset.", "FILE", many=True)
    exclude_rows: Any = option((), "Rows that must stay out: row numbers or an earlier subset.", "FILE", many=True)
    exclude_like: Any = option((), "Keep out whatever resembles a row of this file.", "FILE", many=True)
    group: Any = option(None, "Rows with the same value go in or stay out together.", "COLUMN")
    weights: Any = option(None, "How many times each row counts.", "COLUMN")
    unique: bool = option(False, "Take one row of a family of copies or of equal rows; in a split, one side.")
    target: Any = option(None, "Choose rows that look like this data set instead.", "FILE")
    certainty: Any = option((), "For evaluation: a model's confidence, or known models' scores.", "A,B", many=True)
    within: Any = option(None, "In place of --size: the largest gap that any column may have, such as 1%.", "GAP")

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
class Resources(Options):
    """What a run may use. None of it changes the rows."""

    jobs: int | None = option(None, "How many cores to use, all unless told.", "N", least=-1024)
    memory: str | int | None = option(None, "The most that the process may take, such as 2GB.", "SIZE")
    scheduler: str | None = option(None, "Run the partitions on this Dask scheduler.", "ADDRESS")
    cache: bool = option(True, "Keep and reuse the trained model.")
    cache_dir: Path | str | None = option(None, "The cache's folder.", "FOLDER")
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


def row_count_of(size: int | float | str, total: int, name: str, flag: str = "--size") -> int:
    """A count such as 1000, or a share such as 5% or 0.05, as a number of rows."""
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


def share_in(given: float | str) -> float:
    """Such as 5% or 0.05. Anything else is NaN."""
    text = str(given).strip()
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return float("nan")


def _rows_in_share(text: str, total: int, flag: str) -> int:
    share = share_in(text)
    if share > 1 and share.is_integer() and not text.endswith("%"):
        return int(share)
    if not 0 < share <= 1:
        raise CoresetError(
            f'{flag} takes a count such as 1000, or a share up to 100% such as 5% or 0.05, not "{text}".'
        )
    return max(1, round(share * total))
