"""Text, images and ready-made embeddings: how well the chosen rows train, and what choosing them costs.

python -m benchmarks.embeddings --data FOLDER [text] [images] [memory] [scale] [--seeds 3]

`text` needs sentence-transformers and `images` needs timm. Both need --data.
"""

import resource
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from pyarrow import parquet
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import coreset
from benchmarks.data import load, parser, print_table
from benchmarks.memory import texts
from benchmarks.timing import coreset_command, measure

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RANDOM_SEEDS = range(8)
ENCODE = """import sys, numpy, pandas, sentence_transformers
texts = list(pandas.read_csv(sys.argv[2]).text)
numpy.save(sys.argv[3], sentence_transformers.SentenceTransformer(sys.argv[1]).encode(texts))"""


def cost(name, command):
    """On a busy machine, processor seconds compare better than the clock's."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, peak = measure(command)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"run": name, "seconds": seconds, "processor seconds": used, "peak MB": peak}


def select(work, data, *options):
    output = work / f"out{Path(data).suffix.replace('.gz', '.csv')}"
    return coreset_command("select", data, *options, "--cache-dir", work / "cache", "-o", output, "--force")


def accuracy(name, subsets, score):
    scores = [100 * score(rows) for rows in subsets]
    return {"rows": name, "mean accuracy": np.mean(scores), "lowest": min(scores), "highest": max(scores)}


def stratified(labels, size):
    rows = np.arange(len(labels))
    return [train_test_split(rows, train_size=size, stratify=labels, random_state=seed)[0] for seed in RANDOM_SEEDS]


def chosen(work, data, size, seeds, **options):
    options = {"purpose": "training", "cache_dir": work / "cache"} | options
    return [coreset.select(data, size, seed=seed, **options).indices for seed in range(seeds)]


def text(given, work):
    folder = given.data
    paths = [folder / f"banking77_{part}.csv.gz" for part in ("train", "test")]
    train, test = map(pd.read_csv, paths)
    numbers = pd.DataFrame(np.random.default_rng(0).standard_normal((len(train), 16)).round(4))
    numbers.add_prefix("x").assign(category=train.category).to_csv(work / "numbers.csv.gz", index=False)
    options = "--size", "770", "--label", "category"
    measure([sys.executable, "-c", ENCODE, TEXT_MODEL, paths[1], work / "test.npy"])  # also fetches the model
    measure(select(work, paths[1], *options))  # compiles the kernels
    runs = {
        "16 numeric columns": select(work, work / "numbers.csv.gz", *options),
        "text, no model": select(work, paths[0], *options),
        "text, --embed": select(work, paths[0], *options, "--embed", TEXT_MODEL),
    }
    encode = cost("imports and encode", [sys.executable, "-c", ENCODE, TEXT_MODEL, paths[0], work / "train.npy"])
    print_table([encode, *(cost(name + turn, run) for name, run in runs.items() for turn in ("", ", again"))])
    points, held = np.load(work / "train.npy"), np.load(work / "test.npy")

    def score(rows):
        return LogisticRegression(C=30, max_iter=500).fit(points[rows], train.category[rows]).score(held, test.category)

    subsets = {
        "770 stratified": stratified(train.category, 770),
        "1,540 stratified": stratified(train.category, 1540),
        "770, no model": chosen(work, paths[0], 770, given.seeds, label="category"),
        "770, --embed": chosen(work, paths[0], 770, given.seeds, label="category", embed=TEXT_MODEL),
    }
    print_table([accuracy(name, own, score) for name, own in subsets.items()])


def images(given, work):
    from torchvision.datasets import ImageFolder

    train, test = (load(given.data, name).to_numpy() for name in ("mnist", "mnist_test"))
    train = train[np.argsort(train[:, -1], kind="stable")]  # the folder's order
    for row, (*pixels, digit) in enumerate(train):
        (work / "digits" / str(digit)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array(pixels, np.uint8).reshape(28, 28)).save(work / "digits" / f"{digit}/{row:05}.png")
    runs = {"pixels": select(work, work / "digits", "--embed", "pixels"), "default": select(work, work / "digits")}
    print_table([cost(name + turn, run) for name, run in runs.items() for turn in ("", ", again")])
    output = ImageFolder(work / "out")
    print(f"torchvision reads {len(output):,} images in {len(output.classes)} classes from the output.\n")
    models = LogisticRegression(max_iter=300), ExtraTreesClassifier(random_state=0), KNeighborsClassifier(3)

    def score(rows):
        fitted = (model.fit(train[rows, :-1] / 255, train[rows, -1]) for model in models)
        return np.mean([model.score(test[:, :-1] / 255, test[:, -1]) for model in fitted])

    subsets = {"1,000 stratified": stratified(train[:, -1], 1000)}
    for purpose, embed in product(("likeness", "training"), ("pixels", None)):
        name = f"1,000 for {purpose}, {embed or 'default model'}"
        subsets[name] = chosen(work, work / "digits", 1000, given.seeds, embed=embed, purpose=purpose)
    print_table([accuracy(name, own, score) for name, own in subsets.items()])


def memory(_, work):
    """Isotropic vectors are the worst case, since nearly every component is kept."""
    vectors = np.random.default_rng(0).standard_normal((200_000, 384), np.float32)
    np.save(work / "vectors.npy", vectors)
    lists = pa.ListArray.from_arrays(np.arange(0, vectors.size + 1, 384), vectors.ravel())
    parquet.write_table(pa.table({"embedding": lists}), work / "vectors.parquet")
    pd.DataFrame({"id": range(len(vectors))}).to_csv(work / "ids.csv", index=False)
    imports = measure([sys.executable, "-c", "import coreset.cli, coreset.sampling.select, torch"])[1]
    runs = [
        cost("--features", select(work, work / "ids.csv", "--features", work / "vectors.npy")),
        cost("a list column in Parquet", select(work, work / "vectors.parquet")),
        cost("the .npy as data", select(work, work / "vectors.npy")),
    ]
    print_table([run | {"arrays beyond imports": (run["peak MB"] - imports) * 1e6 / vectors.nbytes} for run in runs])


def scale(_, work):
    parquet.write_table(pa.table({"text": texts(1_000_000, 10)}), work / "texts.parquet")
    print_table([cost("1,000,000 texts of 10 words", select(work, work / "texts.parquet"))])


def main():
    parts = {part.__name__: part for part in (text, images, memory, scale)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments.add_argument("--seeds", type=int, default=3, help="how many coresets are scored")
    given = arguments.parse_args()
    for name in given.parts or (parts if given.data else ["memory", "scale"]):
        if name not in parts or (name in ("text", "images") and not given.data):
            arguments.error(f"the parts are {', '.join(parts)}, and the first two need --data")
        with tempfile.TemporaryDirectory() as work:
            parts[name](given, Path(work))


if __name__ == "__main__":
    main()
