"""Written by `make stub` from the option classes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, overload

from coreset.drift.fitted import FittedModel as FittedModel
from coreset.drift.result import Comparison as Comparison
from coreset.drift.result import Comparisons
from coreset.errors import CoresetError as CoresetError
from coreset.estimation.result import Estimate as Estimate
from coreset.evaluation.result import Evaluation as Evaluation
from coreset.examples import example as example
from coreset.inspection.inspect import Inspection as Inspection
from coreset.runtime.cache import Cache as Cache
from coreset.sampling.result import Selection as Selection
from coreset.sklearn import CoresetKFold as CoresetKFold
from coreset.sklearn import CoresetSampler as CoresetSampler
from coreset.splitting.result import Split as Split
from coreset.version import __version__ as __version__

@overload
def compare(
    p: Any,
    q: Any,
    *,
    label: Any = None,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Sequence[int] | int = (),
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    measure: str | Callable[..., float] = "kl",
    combine: str = "mean",
    smoothing: float | None = None,
    tolerance: Any = (),
    alpha: float = 0.001,
    find_copies: bool | None = None,
    near: float = 0.8,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Comparison:
    """Hold `q` against `p`. With several of them, the result is a list.

    Each is anything that `select` reads, and `p` may also be a model from `fit`, or its file. Every option of
    `coreset compare` is a keyword, such as `tolerance=0.05` or `tolerance={"price": 0.3}`. `measure` may be a function
    of two frequency vectors. `features`, and a `label` that is no column, take a list with an array for each data set.

    Options:
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        encoder: Where the latent axes come from. One of: autoencoder, pca.
        preset: The published recipe, exactly. One of: original.
        latent_dim: How many latent axes.
        bins: Bins on each latent axis.
        layers: The hidden layers' widths, from the input inwards.
        steps: Training steps, 100 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 128 unless told.
        device: Where networks run. One of: auto, cpu, cuda, mps.
        measure: How two frequency vectors are compared. One of: kl, symmetric-kl, chi-square, squared-error, ks.
        combine: How the latent axes' values become one. One of: mean, mean-square, max.
        smoothing: Pseudo-rows that keep the value finite, 1 unless told.
        tolerance: The least gap that is large, 0.1 unless told. Repeatable.
        alpha: The p-value below which a gap is detectable.
        find_copies: Look for copies even in large data, or not at all.
        near: The least similarity of a copy, from 0.5 to 1.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
    """

@overload
def compare(
    p: Any,
    q: Any,
    second: Any,
    /,
    *more: Any,
    label: Any = None,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Sequence[int] | int = (),
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    measure: str | Callable[..., float] = "kl",
    combine: str = "mean",
    smoothing: float | None = None,
    tolerance: Any = (),
    alpha: float = 0.001,
    find_copies: bool | None = None,
    near: float = 0.8,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Comparisons:
    """Hold `q` against `p`. With several of them, the result is a list.

    Each is anything that `select` reads, and `p` may also be a model from `fit`, or its file. Every option of
    `coreset compare` is a keyword, such as `tolerance=0.05` or `tolerance={"price": 0.3}`. `measure` may be a function
    of two frequency vectors. `features`, and a `label` that is no column, take a list with an array for each data set.

    Options:
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        encoder: Where the latent axes come from. One of: autoencoder, pca.
        preset: The published recipe, exactly. One of: original.
        latent_dim: How many latent axes.
        bins: Bins on each latent axis.
        layers: The hidden layers' widths, from the input inwards.
        steps: Training steps, 100 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 128 unless told.
        device: Where networks run. One of: auto, cpu, cuda, mps.
        measure: How two frequency vectors are compared. One of: kl, symmetric-kl, chi-square, squared-error, ks.
        combine: How the latent axes' values become one. One of: mean, mean-square, max.
        smoothing: Pseudo-rows that keep the value finite, 1 unless told.
        tolerance: The least gap that is large, 0.1 unless told. Repeatable.
        alpha: The p-value below which a gap is detectable.
        find_copies: Look for copies even in large data, or not at all.
        near: The least similarity of a copy, from 0.5 to 1.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
    """

def estimate(
    sample: Any,
    column: str | int,
    *,
    by: Any = None,
    total: bool = False,
    minus: Any = None,
    level: Any = "95%",
    skip_empty: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
) -> Estimate:
    """The parent's mean or rate of `column`, from a sample that was written with `write_design=True`.

    `sample` is a path or a table.

    Options:
        by: Also estimate for each value of this column.
        total: The sum over the whole parent, in place of the mean.
        minus: Subtract this column, row by row: the difference between two models.
        level: How often such an interval holds the truth.
        skip_empty: Estimate only for rows that have a value, such as those a question applies to.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
    """

def evaluate(
    data: Any,
    label: Any = None,
    sizes: Sequence[int | float | str] = (),
    *,
    estimator: Any = None,
    repeats: int = 3,
    training: bool = True,
    seed: int = 0,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Sequence[int] | int = (),
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Evaluation:
    """Hold rows out at random, then train on coresets of both purposes, on random subsets and on all the rest.

    `estimator` takes the place of the quick models. A pipeline gets the data's own columns, and any other
    estimator their encoded numbers. `training=False` leaves out the coresets for training, which take most of the time.

    Options:
        sizes: Counts or shares to try.
        repeats: Subsets of each kind and size.
        training: Also try coresets purpose="training", which take most of the time.
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        encoder: Where the latent axes come from. One of: autoencoder, pca.
        preset: The published recipe, exactly. One of: original.
        latent_dim: How many latent axes.
        bins: Bins on each latent axis.
        layers: The hidden layers' widths, from the input inwards.
        steps: Training steps, 100 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 128 unless told.
        device: Where networks run. One of: auto, cpu, cuda, mps.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
    """

def fit(
    data: Any,
    *,
    label: Any = None,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Sequence[int] | int = (),
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> FittedModel:
    """Learn the columns, the encoder and the frequency vectors of `data`, which is anything that `select` reads.

    The result stands in for the data in `compare`, lends its encoder to `select(model=...)`, and has `save(path)`.

    Options:
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        encoder: Where the latent axes come from. One of: autoencoder, pca.
        preset: The published recipe, exactly. One of: original.
        latent_dim: How many latent axes.
        bins: Bins on each latent axis.
        layers: The hidden layers' widths, from the input inwards.
        steps: Training steps, 100 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 128 unless told.
        device: Where networks run. One of: auto, cpu, cuda, mps.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
    """

def inspect(
    data: Any,
    *,
    label: Any = None,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    find_copies: bool | None = None,
    near: float = 0.8,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
) -> Inspection:
    """The format, the rows, what was passed over, each column's kind, and the copies.

    Missing shares are those of the sample.

    Options:
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        find_copies: Look for copies even in large data, or not at all.
        near: The least similarity of a copy, from 0.5 to 1.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
    """

def select(
    data: Any,
    size: int | float | str | None = None,
    *,
    label: Any = None,
    trials: int = 200,
    seed: int = 0,
    encoder: str = "autoencoder",
    cache: bool = True,
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    refine: bool = True,
    purpose: str = "likeness",
    model: Any = None,
    student: Any = None,
    stratify: Any = (),
    min_per_class: int | None = None,
    balance: bool = False,
    keep_rows: Any = (),
    exclude_rows: Any = (),
    exclude_like: Any = (),
    group: Any = None,
    weights: Any = None,
    unique: bool = False,
    target: Any = None,
    certainty: Any = (),
    within: Any = None,
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Sequence[int] | int = (),
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    measure: str | Callable[..., float] = "kl",
    combine: str = "mean",
    smoothing: float | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    find_copies: bool | None = None,
    near: float = 0.8,
) -> Selection:
    """Choose `size` rows of `data`, a count or a share such as "5%", whose distribution is closest to the whole's.

    It is 1,000 unless told, and `within="1%"` finds it from a tolerance.
    `data` is a path, an array, a tensor, a data set, or a pandas, polars or Arrow table. `label` is a column or an
    array. Every option of `coreset select` is a keyword, such as `min_per_class=20` or `refine=False`.

    Options:
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        trials: How many random subsets are scored.
        seed: The same seed gives the same rows.
        refine: Improve the best trial by swapping rows.
        purpose: What the rows are for. One of: likeness, evaluation, training.
        model: Use the encoder in a file from 'coreset fit'.
        student: For training, your own scikit-learn estimator to teach.
        stratify: Keep this column's shares, numbers by quantiles.
        min_per_class: At least this many rows of every class.
        balance: The same number of rows for every class, as far as each has them.
        keep_rows: Rows that must be in: row numbers or an earlier subset.
        exclude_rows: Rows that must stay out: row numbers or an earlier subset.
        exclude_like: Keep out whatever resembles a row of this file.
        group: Rows with the same value go in or stay out together.
        weights: How many times each row counts.
        unique: Take one row of a family of copies or of equal rows; in a split, one side.
        target: Choose rows that look like this data set instead.
        certainty: For evaluation: a model's confidence, or known models' scores.
        within: In place of `size`: the largest gap that any column may have, such as 1%.
        encoder: Where the latent axes come from. One of: autoencoder, pca.
        preset: The published recipe, exactly. One of: original.
        latent_dim: How many latent axes.
        bins: Bins on each latent axis.
        layers: The hidden layers' widths, from the input inwards.
        steps: Training steps, 100 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 128 unless told.
        device: Where networks run. One of: auto, cpu, cuda, mps.
        measure: How two frequency vectors are compared. One of: kl, symmetric-kl, chi-square, squared-error, ks.
        combine: How the latent axes' values become one. One of: mean, mean-square, max.
        smoothing: Pseudo-rows that keep the value finite, 1 unless told.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
        find_copies: Look for copies even in large data, or not at all.
        near: The least similarity of a copy, from 0.5 to 1.
    """

def split(
    data: Any,
    test: int | float | str | None = None,
    *,
    validation: int | float | str | None = None,
    folds: int | None = None,
    label: Any = None,
    group: Any = None,
    stratify: Any = (),
    time: Any = None,
    gap: Any = None,
    unique: bool = False,
    seed: int = 0,
    device: str = "auto",
    columns: Sequence[str | int] | str | int = (),
    ignore: Sequence[str | int] | str | int = (),
    drop: Sequence[str | int] | str | int = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Sequence[str] | str = (),
    find_copies: bool | None = None,
    near: float = 0.8,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    table: Sequence[str] | str = (),
    query: Sequence[str] | str = (),
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    cache_dir: Path | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Split:
    """Part `data` into train and `test` (20% unless told), and a `validation` part or `folds` if asked for.

    Copies of a text or an image stay on one side, and with `unique` so do equal rows. Only the columns' histograms and
    the classes are balanced. Matching whole rows would give each test row a near twin in training, and scores would
    read too high. With `time` nothing is balanced: the test rows are the latest.

    Options:
        test: A count or a share: 20% unless told, none with `folds`.
        validation: A count or a share for a third part.
        folds: Part the rest into this many folds.
        time: Test on later rows than are trained on. Folds then roll.
        gap: With `time`, leave out this long before each later part, such as 7d.
        label: The class or target column: a name, or a position such as -1.
        columns: Match only these.
        ignore: Not matched, still written.
        drop: Neither matched nor written.
        kinds: Read a column as number, category, date, text, image, vector, ignored.
        features: Ready-made embeddings, a row for each row of the data.
        embed: A pretrained model for text or images, or 'pixels'.
        roles: Match only what these say in a chat.
        find_copies: Look for copies even in large data, or not at all.
        near: The least similarity of a copy, from 0.5 to 1.
        separator: One character, tab, space (runs of them) or none (a line is a cell).
        encoding: The text's encoding, such as cp1252.
        header: Whether the first row holds the names.
        skip: Lines above the table.
        decimal: The decimal mark: "." or ",".
        dates: How to read 01/02/2024. One of: day-first, month-first.
        quote: The quoting character, or none.
        sheet: A workbook's sheet: its name, or a number from 1.
        table: A database's table or view. 'compare' takes one for each.
        query: A SELECT statement that gives a database's rows.
        jobs: How many cores to use, all unless told.
        memory: The most that the process may take, such as 2GB.
        scheduler: Run the partitions on this Dask scheduler.
        cache: Keep and reuse the trained model.
        cache_dir: The cache's folder.
        progress: Is called with the stage, the rows done and their total.
    """
