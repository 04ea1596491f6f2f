"""Written by `make stub` from the option classes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

from coreset.comparison.fitted import FittedModel as FittedModel
from coreset.comparison.result import Comparison as Comparison
from coreset.comparison.result import Comparisons
from coreset.errors import CoresetError as CoresetError
from coreset.estimation.result import Estimate as Estimate
from coreset.evaluation.evaluate import evaluate as evaluate
from coreset.evaluation.result import Evaluation as Evaluation
from coreset.examples import example as example
from coreset.inspection.inspect import Inspection as Inspection
from coreset.runtime.cache import Cache as Cache
from coreset.sampler import CoresetKFold as CoresetKFold
from coreset.sampler import CoresetSampler as CoresetSampler
from coreset.selection.result import Selection as Selection
from coreset.selection.select import select as select
from coreset.splitting.result import Split as Split
from coreset.version import __version__ as __version__

@overload
def compare(
    p: Any,
    q: Any,
    *,
    label: Any = None,
    columns: Any = (),
    ignore: Any = (),
    drop: Any = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Any = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Any = (),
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
    table: Any = (),
    query: Any = (),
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
        steps: Training steps, 300 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 256 unless told.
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
    columns: Any = (),
    ignore: Any = (),
    drop: Any = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Any = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Any = (),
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
    table: Any = (),
    query: Any = (),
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
        steps: Training steps, 300 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 256 unless told.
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
    table: Any = (),
    query: Any = (),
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

def fit(
    data: Any,
    *,
    label: Any = None,
    columns: Any = (),
    ignore: Any = (),
    drop: Any = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Any = (),
    encoder: str = "autoencoder",
    preset: str | None = None,
    latent_dim: int = 4,
    bins: int = 10,
    layers: Any = (),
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
    table: Any = (),
    query: Any = (),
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
        steps: Training steps, 300 unless told.
        epochs: Passes over the training rows, in place of `steps`.
        batch_size: Rows in a training step, 256 unless told.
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
    columns: Any = (),
    ignore: Any = (),
    drop: Any = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Any = (),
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
    table: Any = (),
    query: Any = (),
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
    columns: Any = (),
    ignore: Any = (),
    drop: Any = (),
    kinds: Any = (),
    features: Any = None,
    embed: str | None = None,
    roles: Any = (),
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
    table: Any = (),
    query: Any = (),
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
