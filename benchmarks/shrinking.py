"""A benchmark cut to 200 items: the error of new models' scores on banking77's test set.

python -m benchmarks.shrinking --data FOLDER
"""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import coreset
from benchmarks.data import load, parser, print_table

ITEMS, SEEDS = 200, 500
KNOWN = {
    "bayes": (MultinomialNB(alpha=0.1), 10_000),
    "nearest": (KNeighborsClassifier(5), 10_000),
    "svm": (LinearSVC(), 10_000),
    "small_svm": (LinearSVC(), 1_500),
    "small_ridge": (RidgeClassifier(), 3_000),
}
NEW = {
    "complement": (ComplementNB(), 10_000),
    "nearest_15": (KNeighborsClassifier(15, weights="distance"), 5_000),
    "descent": (SGDClassifier(random_state=0), 4_000),
}


def scores_of(models, train, test, **reading):
    """Whether each model answers each item rightly. Each trains on its own draw of so many rows."""
    vectors = TfidfVectorizer(sublinear_tf=True, min_df=2, **reading).fit(train["text"])
    scores = {}
    for seed, (name, (model, count)) in enumerate(models.items()):
        rows = train.sample(count, random_state=seed + len(models))
        model.fit(vectors.transform(rows["text"]), rows["category"])
        scores[name] = model.predict(vectors.transform(test["text"])) == test["category"]
    return pd.DataFrame(scores).astype(int)


def error_of(items, new, **options):
    """The root mean square error of the new models' scores, in points."""
    model = coreset.fit(items, encoder="pca", cache=False)
    errors = []
    for seed in range(SEEDS):
        sample = coreset.select(items, ITEMS, purpose="evaluation", model=model, trials=1, seed=seed, **options)
        errors.append(np.average(new[sample.indices], 0, sample.weights) - new.mean(0))
    return 100 * np.sqrt(np.mean(np.square(errors)))


def shrinking(folder):
    """The known models read words, and the new ones runs of letters."""
    train, test = load(folder, "banking77_train"), load(folder, "banking77_test")
    known = scores_of(KNOWN, train, test)
    new = scores_of(NEW, train, test, analyzer="char_wb", ngram_range=(3, 4)).to_numpy()
    items = test[["text"]].join(known)
    errors = {
        "random items": 100 * np.sqrt(new.var(0).mean() * (1 / ITEMS - 1 / len(new))),
        "the text": error_of(items[["text"]], new),
        "the text and the known scores": error_of(items, new),
        "`--columns` the known scores": error_of(known, new),
        "`--certainty` the known scores": error_of(items, new, certainty=list(KNOWN)),
    }
    print_table([{"cells follow": way, "error, points": error} for way, error in errors.items()])


def main():
    shrinking(parser(__doc__).parse_args().data)


if __name__ == "__main__":
    main()
