"""A labelled set, parted at random into rows to choose from and rows to score on."""

import numpy as np
import pandas as pd

import coreset
from benchmarks import data
from benchmarks.quality import to_points
from benchmarks.rivals import stratified_rows
from coreset.evaluation.evaluator import Evaluator, choose_metric, quick_boosting, quick_models
from coreset.evaluation.result import effective_sample_size

_NUMERIC_TARGETS = ("bike_hourly", "california_housing")


class Labelled:
    def __init__(self, folder, name, most=40_000, held_out=4_000, boosting=False):
        table, self.label = data.load(folder, name, rows=10_000 + held_out), data.LABELS[name]
        table = table.sample(min(len(table), most + held_out), random_state=0).reset_index(drop=True)
        self.has_classes = name not in _NUMERIC_TARGETS
        truth = pd.factorize(table[self.label])[0] if self.has_classes else table[self.label].to_numpy(float)
        points, count = _features(table.drop(columns=self.label)), len(table) - min(held_out, len(table) // 4)
        self.table, self.points, self.truth = table[:count], points[:count], truth[:count]
        test, metric = np.arange(count, len(table)), choose_metric(truth, self.has_classes)
        models = (quick_boosting(truth, self.has_classes) if boosting else {}) | quick_models(self.has_classes)
        self.evaluator = Evaluator(models, points.__getitem__, truth, test, metric)
        self._curve = {}

    def score(self, rows):
        return self.evaluator.fit_and_score(rows)[0].mean()

    def coreset(self, size, seed, **options):
        return coreset.select(self.table, size, label=self.label, seed=seed, **options).indices

    def random(self, size, seed):
        return stratified_rows(self.truth if self.has_classes else np.zeros(len(self.truth)), size, seed)

    def random_scores(self, size):
        return self.random_model_scores(size).mean(1)

    def random_model_scores(self, size):
        """(subsets, models). Small subsets vary more and cost less, so more are drawn."""
        size = min(size, len(self.table))
        if size not in self._curve:
            repeats = 1 if size == len(self.table) else int(np.clip(12_000 // size, 3, 16))
            self._curve[size] = np.array(
                [self.evaluator.fit_and_score(self.random(size, seed))[0] for seed in range(repeats)]
            )
        return self._curve[size]

    def worth(self, subsets):
        """For each model, how many stratified random rows score as these subsets do, as a multiple of their size."""
        size = len(subsets[0])
        scores = np.mean([self.evaluator.fit_and_score(rows)[0] for rows in subsets], 0)
        sizes = sorted({min(int(size * factor), len(self.table)) for factor in (0.5, 1, 2, 4, 8)})
        curves = np.array([self.random_model_scores(count).mean(0) for count in sizes]).T
        found = zip(self.evaluator.models, scores, curves, strict=True)
        return {model: effective_sample_size(score, np.array(sizes), curve) / size for model, score, curve in found}

    def points_with_label(self):
        """For rivals, the label joins the points as it does for us: at 0.7 of their total standard deviation."""
        label = np.eye(self.truth.max() + 1)[self.truth] if self.has_classes else self.truth[:, None]
        return np.column_stack([self.points, label * 0.7 * np.sqrt(self.points.var(0).sum() / label.var(0).sum())])


def _features(table):
    if "text" not in table:
        return to_points(table)
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(table["text"])
    return 5 * TruncatedSVD(128, random_state=0).fit_transform(words).astype(np.float32)
