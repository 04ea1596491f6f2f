"""Whole commands with our k-means, randomised PCA and n-grams, and with scikit-learn's in the place of each.

    python -m benchmarks.libraries --data FOLDER

Ours stay only where the command would otherwise take a fifth longer. Most of the difference is scikit-learn's import.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.timing import best_of
from coreset.cli import main


def centres(rows):
    from sklearn.cluster import KMeans

    return KMeans(48, init="random", n_init=1, max_iter=10, random_state=0).fit(rows).cluster_centers_


def components(rows, _, most):
    from sklearn.utils.extmath import randomized_svd

    _, values, directions = randomized_svd(rows, most, n_oversamples=0, n_iter=2, random_state=0)
    return values**2 / rows.shape[0], directions


def ngrams(texts, rarity):
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.preprocessing import normalize

    hasher = HashingVectorizer(analyzer="char", ngram_range=(3, 5), n_features=len(rarity), alternate_sign=False)
    return csr_array(normalize(hasher.transform(texts.to_pylist()).multiply(rarity)), dtype=np.float32)


SWAPS = {
    "k-means": ("fit", "coreset.drift.profiling.fit_kmeans", centres),
    "randomised PCA": ("select", "coreset.features.projection._randomized_pca", components),
    "n-grams": ("select", "coreset.features.embedder.tfidf_matrix", ngrams),
}


def seconds(swap, *arguments):
    with tempfile.TemporaryDirectory() as work:
        command = [sys.executable, "-m", "benchmarks.libraries", "--swap", swap, *arguments, "--no-cache", "--force"]
        return best_of([*command, "-o", Path(work, "out.csv")])[0]


if __name__ == "__main__" and sys.argv[1:2] == ["--swap"]:
    _, _, name, *sys.argv[1:] = sys.argv
    if name in SWAPS:
        patch(*SWAPS[name][1:]).start()
    main()
elif __name__ == "__main__":
    from benchmarks import data  # late, since it imports pandas

    folder, rows = data.parser(__doc__).parse_args().data, []
    files = {"fit": folder / "letter.csv.gz", "select": folder / "banking77_train.csv.gz"}
    for name, (command, *_) in SWAPS.items():
        ours, theirs = (seconds(swap, command, files[command]) for swap in ("none", name))
        rows.append(
            {"job": name, "command": command, "ours, s": ours, "scikit-learn's": theirs, "ratio": theirs / ours}
        )
    data.print_table(rows)
