"""The default purpose gives a subset that is far closer to the dataset than a random one."""

import numpy as np
import pytest

import coreset
from coreset.options import COMBINES, MEASURES
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.sampling.helpers import as_classes, independent_rng


@pytest.mark.parametrize("seed", range(60))
def test_the_coreset_has_its_size_and_never_diverges_more_than_the_best_trial(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 2, 3, 5, 12, 60, 400]))
    size = int(rng.choice([1, min(2, rows), rows, max(1, rows - 1), rng.integers(1, rows + 1)]))
    options = {"measure": MEASURES[seed % 5], "combine": rng.choice(COMBINES), "smoothing": rng.choice([0, 1])}
    if options["measure"] in ("squared-error", "ks"):
        del options["smoothing"]
    selection = pick(mixed_table(rows, seed), size, label=rng.choice([None, "kind", "income"]), **options)
    assert len(selection) == size
    assert selection.indices.tolist() == sorted(set(selection.indices) & set(range(rows)))
    assert selection.divergence.coreset <= selection.divergence.best_trial == selection.trial_scores.min()


@pytest.mark.parametrize(("seed", "measure"), list(enumerate(MEASURES)))
def test_refinement_beats_many_trials_on_every_measure(measure, seed):
    selection = pick(mixed_table(seed=seed), 100, measure=measure, trials=5_000, seed=seed)
    assert selection.refined
    assert selection.divergence.coreset <= selection.divergence.best_trial


@pytest.mark.parametrize("seed", range(3))
def test_a_measure_that_refinement_does_not_lower_is_met_by_tighter_goals(seed):
    def share_of_first_bin(p, q):
        return q[0]

    selection = pick(mixed_table(seed=seed), 100, measure=share_of_first_bin, latent_dim=1, seed=seed)
    assert selection.refined
    assert selection.divergence.coreset <= selection.divergence.best_trial < selection.divergence.median_trial


def test_the_coreset_is_far_closer_than_random_rows_and_the_best_trial_is_not():
    best_trial_ratios = []
    for seed in range(5):
        table = mixed_table(seed=seed)
        points = points_of(table)
        assert energy_ratio(points, pick(table, 200, seed=seed).indices) < 0.15
        best_trial_ratios.append(energy_ratio(points, pick(table, 200, refine=False, seed=seed).indices))
    assert np.mean(best_trial_ratios) > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_default_encoder_gives_a_refined_subset_that_is_as_close(seed):
    table = mixed_table(3_000, seed)
    selection = coreset.select(table, 300, seed=seed)
    assert selection.refined
    assert selection.divergence.coreset < selection.divergence.best_trial / 5
    assert energy_ratio(points_of(table), selection.indices) < 0.15


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [300, 2_000])
def test_thousands_of_classes_still_beat_random_rows(size, seed):
    rng = independent_rng(seed)
    classes = np.repeat(np.arange(1_500), rng.integers(1, 7, 1_500))
    points = rng.normal(size=(1_500, 3))[classes] + rng.normal(0, 0.3, (len(classes), 3))
    points[:, 0] += 3 / np.bincount(classes)[classes]
    assert energy_ratio(points, pick(points, size, label=as_classes(classes), seed=seed).indices) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_each_stratum_is_matched_as_if_it_were_alone(seed):
    table = mixed_table(3_000, seed)
    points = points_of(table)
    table = table.assign(month=np.arange(3_000) % 6)
    rows = pick(table, 300, stratify="month", seed=seed).indices
    together = [energy_ratio(points[month::6], rows[rows % 6 == month] // 6) for month in range(6)]
    alone = [energy_ratio(points[month::6], pick(table[month::6], 50, seed=seed).indices) for month in range(6)]
    assert np.mean(together) < 1.15 * np.mean(alone)


@pytest.mark.parametrize("seed", range(3))
def test_levels_that_the_model_does_not_name_are_still_told_apart(seed):
    addresses = np.char.add(as_classes(np.arange(3_000) % 150), "@example.org")
    rows = pick(mixed_table(3_000, seed)[["height"]].assign(sender=addresses), 300, seed=seed).indices
    assert np.bincount(rows % 150, minlength=150).std() < 0.4


def mean_distance_from(table):
    """Return a function that gives some rows' mean Kolmogorov-Smirnov or total variation distance, from the values."""
    columns = [(np.unique(column, return_inverse=True)[1], column.dtype.kind in "fi") for _, column in table.items()]

    def mean_distance(rows):
        distances = []
        for codes, is_ordered in columns:
            errors = np.bincount(codes[rows], minlength=codes.max() + 1) / len(rows) - np.bincount(codes) / len(codes)
            distances.append(np.abs(errors.cumsum()).max() if is_ordered else np.abs(errors).sum() / 2)
        return np.mean(distances)

    return mean_distance


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("table_rows", "size", "options"),
    [
        (20_000, 100, {}),
        (20_000, 1_000, {"label": "kind"}),
        (600, 150, {}),
        (5_000, 200, {"refine": False}),
        (5_000, 200, {"keep_rows": np.arange(150)}),
    ],
)
def test_the_reported_number_of_random_rows_is_as_close_as_the_coreset(table_rows, size, options, seed):
    table, rng = mixed_table(table_rows, seed), independent_rng(seed)
    selection, mean_distance = pick(table, size, seed=seed, **options), mean_distance_from(table)
    assert selection.random_rows < table_rows
    at_random = np.mean([mean_distance(rng.permutation(table_rows)[: selection.random_rows]) for _ in range(40)])
    # The figure errs on the low side, since it assumes that the rows within each bin of a histogram are random.
    assert 0.95 < at_random / mean_distance(selection.indices) < 1.35


@pytest.mark.parametrize(
    "options",
    [{"label": "kind", "balance": True}, {"weights": "visits"}, {"target": mixed_table(99)}, {"purpose": "evaluation"}],
)
def test_rows_that_are_not_meant_to_look_like_the_dataset_are_not_compared_with_random_rows(options):
    selection = pick(mixed_table(300), 30, **options)
    assert selection.random_rows is None
    assert "random rows" not in selection.to_document().summary[0].paragraphs[0]


@pytest.fixture(scope="module", params=[1, -1], ids=["right tail", "left tail"])
def long_tail_ratio(request):
    """The subset's mean of a lognormal column over the dataset's, averaged over seeds."""
    ratios = []
    for seed in range(6):
        claims = request.param * independent_rng(seed).lognormal(0, 1.8, 10_000)
        rows = pick(mixed_table(10_000, seed).assign(claim=claims), 200, seed=seed).indices
        ratios.append(claims[rows].mean() / claims.mean())
    return np.mean(ratios)


def test_a_long_tail_keeps_its_total_within_4_percent(long_tail_ratio):
    """The mean of one random subset of this size has a standard error of about 30%."""
    assert long_tail_ratio == pytest.approx(1, rel=0.04)


@pytest.mark.xfail(reason="The very largest values are seldom chosen, so the total is about 2% too low on average.")
def test_a_long_tail_keeps_its_total_within_2_percent(long_tail_ratio):
    assert long_tail_ratio == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("outlier", [np.inf, 1e300])
@pytest.mark.parametrize("outlier_count", [3, 6])
def test_a_few_outliers_do_not_bias_the_total_of_the_rest(outlier, outlier_count):
    is_outlier, ratios = np.arange(8_000) < outlier_count, []
    for seed in range(8):
        rng = independent_rng(seed)
        claims = np.where((rng.random(8_000) < 0.01) & ~is_outlier, rng.lognormal(8, 1, 8_000), 0)
        table = mixed_table(8_000, seed).assign(claim=np.where(is_outlier, outlier, claims))
        ratios.append(claims[pick(table, 600, seed=seed).indices].mean() / claims.mean())
    assert np.mean(ratios) == pytest.approx(1, rel=0.1)
